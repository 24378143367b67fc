package supervise

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/i18n"
)

func TestGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var g Group[string]
		causes := make(chan error, 2)
		slowToStop := func(ctx context.Context) {
			<-ctx.Done()
			time.Sleep(time.Second)
			causes <- context.Cause(ctx)
		}
		if !g.Go(ctx, "a", slowToStop) || !g.Go(ctx, "b", slowToStop) || g.Go(ctx, "a", slowToStop) {
			t.Fatal("each key must start once")
		}
		errStopped := errors.New("stopped")
		done, _ := g.Stop("a", errStopped)
		<-done
		if len(causes) != 1 || !errors.Is(<-causes, errStopped) || !slices.Equal(g.Keys(), []string{"b"}) {
			t.Errorf("after a was stopped, %v run", g.Keys())
		}
		if _, running := g.Stop("a", nil); running {
			t.Error("a was stopped twice")
		}
		cancel()
		g.Wait()
		if len(causes) != 1 || g.Go(ctx, "c", slowToStop) {
			t.Error("something runs after Wait")
		}
	})
}

func TestWhileEndsWithTheFirstError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, errRevoked, checks := time.Now(), errors.New("revoked"), 0
		ctx, stop := While(t.Context(), time.Second, func(context.Context) error {
			if checks++; checks < 3 {
				return nil
			}
			return errRevoked
		})
		<-ctx.Done()
		stop()
		if took := time.Since(began); took != 3*time.Second || !errors.Is(context.Cause(ctx), errRevoked) {
			t.Errorf("after %v: %v", took, context.Cause(ctx))
		}
	})
}

func TestATimeoutIsTranslated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		<-ctx.Done()
		err := context.Cause(ctx)
		if zh := i18n.Chinese.F("%v", err); err.Error() != "timed out after 2m" || zh != "运行 2m 后超时" {
			t.Errorf("got %q and %q", err, zh)
		}
	})
}
