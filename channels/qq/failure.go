package qq

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"magpie/channels"
)

// remedy is what the adapter itself can do about a refusal, before it reports a failure.
type remedy int

const (
	none         remedy = iota
	renewToken          // repeat the request with a new token
	countAsSent         // QQ has the message
	citeAnother         // the cited message earns no more replies
	defuseLinks         // send the text with its links broken
	sendAsFile          // send the image or the speech as an ordinary file
	dropKeyboard        // send the text without its buttons, and the next ones too
	dropMarkdown        // send the text plain, and the next ones too
	simplify            // the cause is unknown: try the plainest form
)

// complaint is the body of a refusal. Its two codes can differ, and it can come with HTTP 200.
type complaint struct {
	Code    number `json:"code"`
	ErrCode number `json:"err_code"`
	Message string `json:"message"`
}

// meaning is what a code or a status says, and what follows from it.
type meaning struct {
	kind   channels.FailureKind
	remedy remedy
	after  time.Duration
	text   string
}

// refusal is the error inside a Failure that QQ's API caused.
type refusal struct {
	remedy remedy
	text   string
	said   string // QQ's own words
}

func (r *refusal) Error() string { return r.text }

func remedyFor(err error) remedy {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.remedy
	}
	return none
}

// arrived reports whether QQ has a message, given what it said to the send.
func arrived(err error) bool { return err == nil || remedyFor(err) == countAsSent }

// unexplained reports whether QQ has refused a part for no cause that is known. QQ answers some bad
// requests with HTTP 500, so that counts too, once the same request has been repeated in vain.
func unexplained(err error, part channels.Part) bool {
	return remedyFor(err) == simplify && (part.Retry || channels.Final(err))
}

func (c complaint) failure(status int, retryAfter time.Duration) *channels.Failure {
	code := cmp.Or(c.Code, c.ErrCode)
	m := cmp.Or(meaningOfCode(c.Code), meaningOfCode(c.ErrCode))
	if m == (meaning{}) {
		m = meaningOfStatus(status)
		if code != 0 && status >= http.StatusInternalServerError {
			m.remedy = simplify
		}
	}
	if status == http.StatusTooManyRequests && m.kind == channels.Transient {
		m = meaningOfStatus(status)
	}
	detail := fmt.Sprint("HTTP ", status)
	if code != 0 {
		detail = fmt.Sprint("code ", code)
	}
	if c.Message != "" {
		detail += fmt.Sprintf(", %.200q", c.Message)
	}
	return &channels.Failure{Kind: m.kind, After: max(m.after, retryAfter), Err: &refusal{m.remedy, m.text + " (" + detail + ")", c.Message}}
}

// meaningOfCode returns the zero meaning for a code that it does not know.
func meaningOfCode(code number) meaning {
	switch code {
	// The account.
	case 100016:
		return meaning{kind: channels.Unauthorized,
			text: "QQ refused the app_id or the secret: copy both from the bot's development settings at q.qq.com, and restart"}
	case 11244:
		return meaningOfStatus(http.StatusUnauthorized)
	case 11298:
		return meaning{kind: channels.Unauthorized,
			text: "QQ refused this server's address: add its public IP to the allow list in the bot's development settings at q.qq.com"}
	case 100001, 100017:
		return meaningOfStatus(http.StatusTooManyRequests)
	case 50001, 50002, 50055001, 50055002, 40054006:
		return meaningOfStatus(http.StatusServiceUnavailable)

	// The right to send.
	case 40054005:
		return meaning{remedy: countAsSent, text: "QQ already has the message"}
	case 304023, 304024:
		return meaning{remedy: countAsSent, text: "QQ is reviewing the message"}
	case 40034128, 40034005, 40034031, 304103, 304027, 40034024, 40034025, 40034026, 40034027:
		return meaning{kind: channels.Held, remedy: citeAnother, text: "QQ allows no more replies until the chat writes again"}
	case 40034102, 40034105, 40054013:
		return meaning{kind: channels.Held,
			text: "the chat takes only replies: its user or the group's owner can allow active messages in the bot's settings in QQ"}
	case 40034100, 22009:
		return meaning{kind: channels.Held, after: time.Minute, text: "QQ's quota of messages is used up for now"}
	case 40054002, 850018:
		return meaning{kind: channels.Held, after: 10 * time.Minute, text: "the bot is muted in this chat: an admin of the group can unmute it"}
	case 40054016:
		return meaning{kind: channels.Held, after: time.Minute, text: "QQ sees the bot as offline: check its connection, and its status at q.qq.com"}
	case 40034101, 40054003, 40054004:
		return meaning{kind: channels.Refused, text: "the bot is not a member of the group or a friend of the user: add it again in QQ"}

	// The text.
	case 40034011, 40034124, 40034127, 304036, 50055, 50056:
		return meaning{kind: channels.BadMarkup, text: "QQ refused the Markdown"}
	case 40034012:
		return meaning{kind: channels.BadMarkup, remedy: dropMarkdown, text: "QQ does not let this bot send Markdown"}
	case 304037, 305007, 40034029:
		return meaning{kind: channels.BadMarkup, remedy: dropKeyboard, text: "QQ refused the keyboard"}
	case 40034028, 40054010, 304003:
		return meaning{kind: channels.BadMarkup, remedy: defuseLinks, text: "QQ refused a link in the message"}
	case 40054007, 40054018:
		return meaning{kind: channels.TooLong, text: "the message is too long for QQ"}
	case 40034006: // also for harmless text that looks like a link in Markdown
		return meaning{kind: channels.BadMarkup, remedy: defuseLinks, text: "QQ's content filter refused the message"}

	// The file.
	case 40093001, 850026, 850027, 40034004, 304080:
		return meaning{kind: channels.Transient, text: "the file's transfer to QQ failed"}
	case 850019:
		return meaning{kind: channels.Rejected, remedy: sendAsFile, text: "QQ does not take this format of file"}
	case 850031:
		return meaningOfStatus(http.StatusRequestEntityTooLarge)
	case 40093002:
		return meaning{kind: channels.Rejected, text: "the bot has sent as many files as QQ allows in a day: ask again tomorrow"}
	}
	return meaning{}
}

func meaningOfStatus(status int) meaning {
	switch {
	case status == http.StatusCreated, status == http.StatusAccepted: // which come with an error's body
		return meaning{remedy: countAsSent, text: "QQ will carry out the request later"}
	case status == http.StatusUnauthorized:
		return meaning{kind: channels.Unauthorized, remedy: renewToken,
			text: "QQ refused the access token: check api_url, token_url and the bot's status at q.qq.com"}
	case status == http.StatusTooManyRequests:
		return meaning{kind: channels.Throttled, text: "QQ is limiting the bot's requests"}
	case status == http.StatusRequestEntityTooLarge:
		return meaning{kind: channels.TooLarge, remedy: sendAsFile, text: "the file is too large for QQ"}
	case status == http.StatusForbidden, status == http.StatusNotFound:
		return meaning{kind: channels.Refused, remedy: simplify, text: "QQ denied the bot access: check api_url, and the bot's permissions at q.qq.com"}
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return meaning{kind: channels.Transient, text: "QQ is busy or failing"}
	default:
		return meaning{kind: channels.Rejected, remedy: simplify, text: "QQ refused the request"}
	}
}
