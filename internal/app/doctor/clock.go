package doctor

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxSkew is how wrong the clock may be before reminders are noticeably so.
const maxSkew = time.Minute

// Clock compares this machine's time with the Date headers of the responses to other checks.
type Clock struct {
	mu    sync.Mutex
	ahead map[string]time.Duration // how far this machine is ahead of each host
}

// Watch has the clock see a client's responses, and returns that client.
func (c *Clock) Watch(client *http.Client) *http.Client {
	client.Transport = watched{c, client.Transport}
	return client
}

type watched struct {
	clock *Clock
	next  http.RoundTripper
}

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		w.clock.mu.Lock()
		defer w.clock.mu.Unlock()
		if w.clock.ahead == nil {
			w.clock.ahead = map[string]time.Duration{}
		}
		// The header was written at some time during the call, so only what lies outside it counts.
		w.clock.ahead[request.URL.Host] = max(sent.Sub(date), 0) + min(time.Since(date), 0)
	}
	return response, nil
}

// Finding grades what has been seen. While one service agrees, the fault may be another's, so that only warns.
func (c *Clock) Finding() Finding {
	const fix = "have the time set from the network: sudo timedatectl set-ntp true"
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.ahead) == 0 {
		return Finding{"clock", Warn, "no service told the time; here it is " + time.Now().UTC().Format(time.DateTime) + " UTC", "if that is wrong, " + fix}
	}
	hosts := slices.Sorted(maps.Keys(c.ahead))
	off := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return c.ahead[host].Abs() < maxSkew })
	if len(off) == 0 {
		return Finding{"clock", OK, "agrees with " + hosts[0], ""}
	}
	status, way := Fail, "ahead of"
	if len(off) < len(hosts) {
		status = Warn
	}
	if c.ahead[off[0]] < 0 {
		way = "behind"
	}
	return Finding{"clock", status, fmt.Sprintf("is %v %s %s, so reminders come at the wrong time", c.ahead[off[0]].Abs().Round(time.Second), way, off[0]), fix}
}
