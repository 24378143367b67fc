package telegram

import (
	"context"
	"fmt"
	"net/url"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// Check implements channels.Checker.
func (a *Adapter) Check(ctx context.Context) (channels.Checkup, error) {
	self, err := a.identify(ctx)
	if err != nil {
		return channels.Checkup{}, err
	}
	hook, err := a.bot.GetWebhookInfo(ctx)
	if err != nil {
		return channels.Checkup{}, bare(err)
	}
	checkup := channels.Checkup{Bot: "@" + self.Username, Reach: "open https://t.me/" + self.Username, Flaws: a.webhookFlaws(hook)}
	if !self.CanReadAllGroupMessages {
		checkup.Flaws = append(checkup.Flaws, channels.Flaw{
			Problem: "privacy mode is on, so in groups the bot may miss mentions",
			Fix:     "make it an admin there, or turn off /setprivacy at @BotFather and add it to the group again",
		})
	}
	return checkup, nil
}

func (a *Adapter) webhookFlaws(hook *models.WebhookInfo) []channels.Flaw {
	switch address, err := url.Parse(hook.URL); {
	case hook.URL == "" || err != nil:
	case a.webhook == nil || a.webhook.url != hook.URL:
		return []channels.Flaw{{ // its path may be the other program's secret
			Problem: "the bot's messages go to a webhook at " + address.Hostname() + ", which Magpie removes when it connects",
			Fix:     "if another program needs that, give Magpie a bot of its own",
		}}
	case hook.PendingUpdateCount > 0 && hook.LastErrorMessage != "":
		return []channels.Flaw{{
			Problem: fmt.Sprintf("%d updates wait, as Telegram cannot post to the webhook: %.200q", hook.PendingUpdateCount, hook.LastErrorMessage),
			Fix:     "start the daemon, and check that webhook_url has a valid certificate and leads to listen",
		}}
	}
	return nil
}
