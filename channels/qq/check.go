package qq

import (
	"context"
	"net/http"

	"magpie/channels"
)

// Check implements channels.Checker. Getting a token tests the secret, and using it tests the list of IP addresses.
// QQ hands out the token that a running daemon has, and does not revoke it.
func (a *Adapter) Check(ctx context.Context) (channels.Checkup, error) {
	var me user
	err := a.call(ctx, http.MethodGet, "/users/@me", body{}, &me)
	return channels.Checkup{Bot: me.Name, Reach: "scan its QR code at q.qq.com"}, err
}
