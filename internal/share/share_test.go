package share

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func who(person string) Who { return Who{Person: person, Priority: person == "owner"} }

func TestEachHasAShareAndAnOwnerFindsRoom(t *testing.T) {
	pool := NewPool(4, 2)
	var got []string
	for person := range strings.FieldsSeq("ann ann ann ben ben cid owner owner") {
		if _, ok := pool.TryAcquire(For(t.Context(), who(person))); ok {
			got = append(got, person)
		}
	}
	if strings.Join(got, " ") != "ann ann ben owner" {
		t.Errorf("slots went to %v", got)
	}
}

func TestPeopleTakeTurnsAndMayGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, order := NewPool(2, 1), make(chan string, 9)
		for person := range strings.FieldsSeq("ann ann ann ben ben cid") {
			go func() {
				release, _ := pool.Acquire(For(t.Context(), who(person)))
				order <- person
				time.Sleep(time.Minute)
				release()
			}()
			synctest.Wait()
		}
		brief, cancel := context.WithTimeout(For(t.Context(), who("dan")), time.Second)
		defer cancel()
		if _, err := pool.Acquire(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("beyond the pool: %v", err)
		}
		time.Sleep(time.Hour)
		for want := range strings.FieldsSeq("ann ben cid ann ben ann") {
			if got := <-order; got != want {
				t.Errorf("%s came in the turn of %s", got, want)
			}
		}
		if _, ok := pool.TryAcquire(For(t.Context(), who("dan"))); !ok {
			t.Error("a slot was never given back")
		}
	})
}

func TestWhoeverHasMostMemoryGivesWay(t *testing.T) {
	m := memoryTracker{limit: 100}
	var ended []string
	start := func(person, name string, bytes int64) (func(int64), func()) {
		setUsage, done := m.add(who(person), func() { ended = append(ended, name) })
		setUsage(bytes)
		return setUsage, done
	}
	_, done := start("cid", "finished", 90)
	done()
	start("ann", "small", 15)
	start("ann", "large", 25)
	start("ben", "ben's", 30)
	setUsage, _ := start("owner", "owner's", 50)
	setUsage(70)
	if got := strings.Join(ended, " "); got != "large owner's" {
		t.Errorf("ended: %s", got)
	}
}

func TestMemoryIsTheLeastOfMachineAndCgroups(t *testing.T) {
	root := fstest.MapFS{}
	for _, step := range []struct {
		file, text string
		want       int64
	}{
		{"proc/self/cgroup", "4:memory:/docker/a\n0::/system.slice/magpie.service\n", math.MaxInt64},
		{"proc/meminfo", "MemTotal:    8 kB\nMemFree: 1 kB\n", 8192},
		{"sys/fs/cgroup/system.slice/magpie.service/memory.max", "max\n", 8192},
		{"sys/fs/cgroup/system.slice/memory.max", "5000\n", 5000},
		{"sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n", 4000},
	} {
		root[step.file] = &fstest.MapFile{Data: []byte(step.text)}
		if got := machineMemory(root); got != step.want {
			t.Errorf("with %s: %d, want %d", step.file, got, step.want)
		}
	}
}
