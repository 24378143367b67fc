package onebot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/channeltest"
)

func TestWrongTokenPausesTheAccount(t *testing.T) {
	for _, url := range []string{"ws://bridge.test/", "ws://bridge.test/strict"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{URL: url, Token: "wrong"})
			fails(t, r.adapter.Receive(t.Context(), r), channels.Unauthorized, "refused the token")
			same(t, r.connected, 0)
		})
	}
}

func TestBridgeThatTakesNoActionsIsNotConnected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{URL: "ws://bridge.test/event", Token: token})
		r.answer("get_login_info", silence{})
		fails(t, r.adapter.Receive(t.Context(), r), channels.Transient, "did not answer get_login_info")
		same(t, r.connected, 0)
	})
}

func TestConnection(t *testing.T) {
	connected(t, "a quiet one lives and a dead one ends", func(r *rig) {
		time.Sleep(time.Hour + time.Second)
		same(r.t, []int{get(r, &r.connected), len(r.ended)}, []int{1, 0})
		set(r, &r.deaf, true)
		time.Sleep(pongTimeout)
		same(r.t, len(r.ended), 1)
		fails(r.t, <-r.ended, channels.Transient, "timeout")
		fails(r.t, r.adapter.Send(r.t.Context(), toAnn("hi")), channels.Transient, "not connected")
	})
	connected(t, "bad frames are skipped", func(r *rig) {
		got := r.push("", "{", "[]", "null", `{"echo":"99"}`, `{"post_type":"meta_event","status":{"online":true}}`,
			private(say(strings.Repeat("x", maxEvent))), private(say("fine")))
		same(r.t, texts(got), []string{"fine"})
	})
	connected(t, "answers are matched by echo", func(r *rig) {
		r.on("get_msg", func(p object) any {
			seconds := 10 - int(p["message_id"].(float64))
			time.Sleep(time.Duration(seconds) * time.Second)
			return p
		})
		for i := range 9 {
			go func() {
				var got event
				id := value(fmt.Sprint(i + 1))
				same(r.t, r.adapter.call(r.t.Context(), "get_msg", params{MessageID: id}, &got), nil)
				same(r.t, got.ID, id)
			}()
		}
		time.Sleep(time.Minute)
	})
	connected(t, "a call ends with its connection", func(r *rig) {
		r.on("send_private_msg", func(object) any { get(r, &r.conn).Close(); return silence{} })
		fails(r.t, r.adapter.Send(r.t.Context(), toAnn("hi")), channels.Transient, "did not answer")
	})
}

func TestNothingThatArrivedIsDropped(t *testing.T) {
	full := errors.New("the disk is full")
	one, two := private(say("one")), private(say("two"))
	connected(t, "while the store fails", func(r *rig) {
		set(r, &r.storeErr, full)
		r.push(one, two)
		time.Sleep(time.Hour)
		same(r.t, r.adapter.Send(r.t.Context(), toAnn("hi")), nil)
		set(r, &r.storeErr, nil)
		time.Sleep(maxStoreWait)
		same(r.t, texts(r.push()), []string{"one", "two"})
		same(r.t, r.logged("could not be stored"), 1)
	})
	connected(t, "if the connection ends too", func(r *rig) {
		set(r, &r.storeErr, full)
		r.push(one, two)
		get(r, &r.conn).Close()
		same(r.t, errors.Is(<-r.ended, full), true)
		set(r, &r.storeErr, nil)
		r.receive()
		same(r.t, texts(r.push()), []string{"one", "two"})
	})
	connected(t, "at a shutdown", func(r *rig) {
		r.answer("get_msg", silence{})
		r.push(private(join(seg("reply", `"id":"1"`), say("one"))), two)
		r.stop()
		same(r.t, <-r.ended, context.Canceled)
		same(r.t, texts(r.push()), []string{"one", "two"})
	})
	connected(t, "in a flood", func(r *rig) {
		set(r, &r.storeErr, full)
		time.AfterFunc(10*time.Minute, func() { set(r, &r.storeErr, nil) })
		for range maxWaiting + 10 {
			write(get(r, &r.conn), one)
		}
		same(r.t, len(r.push()), maxWaiting+10)
	})
}

func dialIn(dialer websocket.Dialer, url, authorization, role string) (*websocket.Conn, int) {
	conn, response, _ := dialer.Dial(url, http.Header{"Authorization": {authorization}, "X-Client-Role": {role}, "X-Self-Id": {"10"}})
	if response == nil {
		return nil, 0
	}
	response.Body.Close()
	return conn, response.StatusCode
}

func TestReverseAdmitsOnlyTheBridgeAndKeepsItsNewestConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Token: token})
		dialer := websocket.Dialer{NetDialContext: channeltest.Serve(t, r.adapter.handler(t.Context(), r)).Dial}
		open := make(chan struct{}, 9)
		for _, c := range []struct {
			query, authorization, role string
			want                       int
		}{
			{"", "Bearer " + token, "Universal", 101},
			{"", "", "Universal", 401},
			{"", "Bearer ", "Universal", 401},
			{"", "Bearer " + token + "x", "Universal", 401},
			{"?access_token=" + token[:5], "", "Universal", 401},
			{"", "Bearer " + token, "Event", 400},
			{"?access_token=" + token, "", "", 101},
			{"", "Token " + token, "universal", 101},
		} {
			conn, status := dialIn(dialer, "ws://magpie.test/any"+c.query, c.authorization, c.role)
			same(t, status, c.want)
			if conn != nil {
				open <- struct{}{}
				go func() { r.bridge(conn); <-open }()
			}
			synctest.Wait()
			same(t, len(open), 1)
			same(t, r.adapter.Send(t.Context(), toAnn("hi")), nil)
		}
		same(t, []int{get(r, &r.connected), r.logged("refused a connection"), r.logged(token)}, []int{3, 1, 0})
		same(t, get(r, &r.left), 0)
		get(r, &r.conn).Close()
		synctest.Wait()
		same(t, get(r, &r.left), 1)
	})
}

func TestReverseOverASocket(t *testing.T) {
	await := func(done func() bool) {
		for !done() {
			time.Sleep(time.Millisecond)
		}
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, Config{Listen: taken.Addr().String(), Token: token})
	fails(t, r.adapter.Receive(t.Context(), r), channels.Transient, "free that address")
	taken.Close()
	r.receive()
	await(func() bool { return r.logged("waiting for the bridge")+len(r.ended) > 0 })
	if len(r.ended) > 0 {
		t.Skip("the port was taken meanwhile: ", <-r.ended)
	}
	closed := make(chan struct{}, 2)
	for i := range 2 {
		conn, status := dialIn(websocket.Dialer{}, "ws://"+taken.Addr().String(), "Bearer "+token, "Universal")
		if conn == nil {
			t.Fatal("refused with ", status)
		}
		go func() { r.bridge(conn); closed <- struct{}{} }()
		write(conn, private(say(fmt.Sprint(i))))
		await(func() bool { return len(get(r, &r.stored)) > i })
		same(t, r.adapter.Send(t.Context(), toAnn("hi")), nil)
	}
	<-closed
	r.stop()
	<-closed
	same(t, <-r.ended, context.Canceled)
	same(t, texts(get(r, &r.stored)), []string{"0", "1"})
}
