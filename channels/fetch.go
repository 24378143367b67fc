package channels

import (
	"context"
	"io"

	"magpie/internal/safefs"
	"magpie/internal/workspace"
	"magpie/store"
)

// fetchTries is how often a download is begun.
const fetchTries = 3

// Fetch hands an attachment's content to save, again if the download breaks.
// A file over the channel's limit gives a *Failure of kind TooLarge.
func (h *Hub) Fetch(ctx context.Context, channel string, file store.Attachment, save func(io.Reader) error) error {
	c := h.channel(channel)
	if c == nil {
		return Fail(Refused, "the channel %s is off", channel)
	}
	if file.Size > c.limits.MaxDownload {
		return errTooLarge
	}
	for try := 1; ; try++ {
		err := guard(func() error { return c.fetch(ctx, file, save) })
		if err == nil || try == fetchTries || FailedAs(err, TooLarge, Refused) || workspace.DiskFull(err) {
			return err
		}
		// Someone is waiting for the answer, so a long wait is as final as a refusal.
		wait := max(retryBackoff.Delay(try), Classify(err).After)
		if wait > retryBackoff.Max || !store.Sleep(ctx, wait) {
			return err
		}
	}
}

var errTooLarge = Fail(TooLarge, "the file is too large")

func (c *channel) fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	content, err := c.adapter.Open(ctx, file)
	if err != nil {
		return err
	}
	defer content.Close()
	return save(safefs.Limit(content, c.limits.MaxDownload, errTooLarge)) // whatever size the platform stated
}
