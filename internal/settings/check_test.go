package settings

import "testing"

func TestListenersClash(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"127.0.0.1:80", "localhost:080"}: true,
		{"0.0.0.0:80", "127.0.0.2:80"}:    true,
		{"127.0.0.1:80", "[::]:80"}:       true,
		{"127.0.0.1:80", "127.0.0.2:80"}:  false,
		{":80", ":81"}:                    false,
		{"", ""}:                          false,
	} {
		if got := ListenersClash(pair[0], pair[1]); got != want {
			t.Errorf("%q: got %v", pair, got)
		}
	}
}
