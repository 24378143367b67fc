package browser

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/makiuchi-d/gozxing"
	"github.com/makiuchi-d/gozxing/qrcode"
)

func TestPages(t *testing.T) {
	inOneBrowser(t, map[string]func(visitor, *site){
		"outline": testOutline, "form": testForm, "misses": testMisses, "frames": testFrames, "dialogs": testDialogs,
		"tabs": testTabs, "script": testScript, "scroll": testScroll,
	})
}

func TestPicturesAndRefusals(t *testing.T) {
	inOneBrowser(t, map[string]func(visitor, *site){
		"screenshot": testScreenshot, "qr": testQR, "rule": testRule, "schemes": testSchemes, "downloads": testDownloads,
	})
}

// inOneBrowser runs tests in turn, as starting a browser takes longer than most of them.
func inOneBrowser(t *testing.T, tests map[string]func(visitor, *site)) {
	t.Parallel()
	s := newSite(t)
	pool := newPool(t, s)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(visitor{t, pool, "a"}, s) })
	}
}

func testOutline(v visitor, s *site) {
	s.page("/outline", `<title>Shop</title><h2>茶 <i>list</i></h2><p>Green<b>ish</b> tea, <a href="/more">more</a>.
		<p hidden>gone<p style="visibility:hidden">unseen</p><ul><li><p>one<li>two</ul>
		<table><tr><th>Name<th>Price<tr><td><div>Oolong</div><td>3</table>
		<details><summary>Why</summary>closed</details><div style="cursor:pointer"><span>Log in</span></div>
		<button aria-label="Close" disabled></button><label>Word <input type=password value=hunter2></label>
		<div id=host>slotted</div><canvas></canvas>
		<script>host.attachShadow({mode: 'open'}).innerHTML = '<button>In <slot></slot></button>'; JSON.stringify = null</script>`)
	const want = `Title: Shop
URL: http://site.test/outline

## 茶 list
Greenish tea, [e link more -> /more] .
- one
- two
Name | Price
Oolong | 3
[e button Why]
[e clickable Log in]
[e button Close disabled] Word [e password "Word" (filled)]
[e button In slotted]
[e image]`
	first := v.open("/outline")
	if got := regexp.MustCompile(`\[e\d+`).ReplaceAllString(first, "[e"); got != want {
		v.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if again := v.then(func(context.Context, *Browser) error { return nil }); again != first {
		v.Errorf("the references changed:\n%s", again)
	}
	v.want(v.open("/absent"), "HTTP status: 404")
	s.page("/endless", `<script>document.write('<p>`+strings.Repeat("word ", 200)+`'.repeat(600))</script>`)
	v.want(v.open("/endless"), "too long for an outline")
}

func testForm(v visitor, s *site) {
	s.page("/form", `<form action=/sent><input name=q value=old><input name=gone value=old><input type=date name=day>
		<select name=size><option value=s>Small<option value=l>Large</select><input type=checkbox name=hot><button>Go</button></form>
		<div contenteditable>draft</div>`)
	s.HandleFunc("/sent", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.URL.Query()) })
	page := v.open("/form")
	v.want(v.fill(v.ref(page, "select"), "Huge", false), `there are "Small", "Large"`)
	v.want(v.fill(v.ref(page, "select"), "large", false), `= "Large"`)
	v.want(v.fill(v.ref(page, "date"), "tomorrow", false), "does not fit")
	v.fill(v.ref(page, "date"), "2030-01-31", false)
	v.fill("[name=gone]", "", false)
	v.want(v.fill(v.ref(page, "textbox draft"), "final", false), "textbox final]")
	v.want(v.click(v.ref(page, "checkbox")), "checked")
	v.want(v.fill(v.ref(page, `textbox "q"`), `茶 "x"`, true), `got map[day:[2030-01-31] gone:[] hot:[on] q:[茶 "x"] size:[l]]`)
	v.want(v.click(v.ref(page, "button")), "read it again")
}

func testMisses(v visitor, s *site) {
	s.page("/misses", `<button id=under>Under</button><button id=off disabled>Off</button><p id=none hidden></p><dialog id=over style="margin:0"></dialog>
		<script>over.showModal()</script>`)
	v.open("/misses")
	for ref, want := range map[string]string{"#under": "covered by <dialog>", "#off": "disabled", "#none": "not visible",
		"#absent": "nothing matches", "<<": "neither a reference", "e999999": "read it again"} {
		v.want(v.click(ref), want)
	}
	v.want(v.fill("#under", "x", false), "takes no text")
}

func testFrames(v visitor, s *site) {
	const spacer = `<div style="height:1500px"></div>`
	s.page("/frames", spacer+`<iframe src="http://other.test/middle" width=600 height=400 style="margin-left:200px"></iframe>after`)
	s.page("/middle", `<p>middle</p><iframe src=/inner style="margin:70px;padding:30px"></iframe>`)
	s.page("/inner", `<input name=who><button onclick="this.innerText = 'Hello ' + document.querySelector('input').value">Greet</button>
		<canvas width=80 height=40 style="background:#00f"></canvas>`)
	page := v.open("/frames")
	v.fill(v.ref(page, "textbox"), "Mei", false)
	v.want(v.click(v.ref(page, "button Greet")), "\n  middle\n", "button Hello Mei]", "\nafter")
	v.wantPicture(v.ref(page, "image"), false, image.Pt(80, 40), color.RGBA{0, 0, 255, 255})
}

func testDialogs(v visitor, s *site) {
	s.page("/dialogs", `<script>alert('Welcome'); onbeforeunload = e => e.preventDefault()</script>
		<button id=ask onclick="this.innerText = confirm('Sure?') + prompt('Name?', 'Mei')">Ask</button>
		<button id=paper onclick="print(); this.innerText = 'printed'">Print</button><input type=file>`)
	s.HandleFunc("/locked", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="x"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	v.want(v.open("/dialogs"), `(alert) was accepted: "Welcome"`)
	v.want(v.click("#ask"), `"Sure?"`, "trueMei")
	v.want(v.click("#paper"), "printed")
	v.want(v.click("input"), "cannot upload")
	v.want(v.open("/locked"), "/locked")
}

func testTabs(v visitor, s *site) {
	s.page("/tabs", `<a id=link target=_blank href="http://other.test/tab">Link</a>
		<button id=tab onclick="window.open('/tab')">Tab</button>
		<button id=popup onclick="window.open('/tab', '', 'width=400,height=400')">Popup</button>`)
	s.page("/tab", `<script>alert('early')</script><title>Second</title><button onclick="window.close()">Done</button>`)
	v.open("/tabs")
	for _, opener := range []string{"#link", "#tab", "#popup"} {
		v.want(v.click(opener), "A new tab opened", "Title: Second")
		v.want(v.click("button"), "URL: http://site.test/tabs")
	}
}

func testScript(v visitor, s *site) {
	s.page("/script", `<meta http-equiv=Content-Security-Policy content="script-src 'unsafe-inline'"><p>Hi</p><script>var own = 7</script>`)
	v.open("/script")
	for _, test := range [][2]string{
		{`const a = own; a * 6`, `42`},
		{`const a = await fetch('/script'); ({ok: a.ok, p: document.querySelectorAll('p')})`, `{"ok":true,"p":["<p>Hi</p>"]}`},
		{`return "茶"`, `茶`},
		{`window`, `Window`},
		{`missing()`, `ReferenceError: missing is not defined`},
		{`Promise.reject('no')`, `the script failed: no`},
		{`['x'.repeat(1e6)]`, `return less`},
		{`location = '/absent'; await new Promise(() => {})`, `was left`},
	} {
		v.want(v.script(test[0]), test[1])
	}
}

func testScroll(v visitor, s *site) {
	s.page("/scroll", `<body style="margin:0;height:5000px"><div style="height:100px;overflow:auto"><p style="height:400px;margin:0"></div>`)
	v.open("/scroll")
	for _, test := range [][3]string{{"", "bottom", "to 5000 of 5000"}, {"", "top", "Pixels 0 to"}, {"p", "down", "Pixels 90 to 190 of 400"}} {
		v.must(func(ctx context.Context, b *Browser) error {
			position, err := b.Scroll(ctx, test[0], test[1])
			v.want(position, test[2])
			return err
		})
	}
}

func testScreenshot(v visitor, s *site) {
	s.page("/shot", `<body style="margin:0;height:20000px;background:#0f0"><div style="height:3000px"></div>
		<p style="margin:50px;width:120px;height:1200px;background:#f00">`)
	v.open("/shot")
	v.smallWindow()
	v.wantPicture("p", false, image.Pt(120, 1200), color.RGBA{255, 0, 0, 255})
	v.wantPicture("", true, image.Pt(smallWidth, maxHeight), color.RGBA{0, 255, 0, 255})
}

// wantPicture checks a screenshot's size, and the colour near two opposite corners.
func (v visitor) wantPicture(ref string, full bool, size image.Point, want color.RGBA) {
	v.Helper()
	v.must(func(ctx context.Context, b *Browser) error {
		data, err := b.Screenshot(ctx, ref, full)
		if err != nil {
			return err
		}
		picture, err := png.Decode(bytes.NewReader(data))
		if err != nil {
			return err
		}
		first, last := color.RGBAModel.Convert(picture.At(2, 2)), color.RGBAModel.Convert(picture.At(size.X-3, size.Y-3))
		if picture.Bounds().Size() != size || first != want || last != want {
			return fmt.Errorf("got %v from %v to %v, want %v in %v", picture.Bounds().Size(), first, last, size, want)
		}
		return nil
	})
}

func testQR(v visitor, s *site) {
	v.smallWindow()
	s.HandleFunc("/code/{text}", func(w http.ResponseWriter, r *http.Request) {
		code, err := qrcode.NewQRCodeWriter().Encode("https://site.test/login?token="+r.PathValue("text"), gozxing.BarcodeFormat_QR_CODE, 296, 296, nil)
		if err == nil {
			err = png.Encode(w, code)
		}
		if err != nil {
			v.Error(err)
		}
	})
	s.page("/login", `<img src=/code/framed width=180>`)
	for i, test := range []struct {
		html, ref, want string
		count           int
	}{
		{`<img src=/code/app width=150> or <img src=/code/login width=220>`, "", "login", 2},
		{`<div style="height:330px"></div><img src=/code/below>`, "", "below", 1},
		{`<p style="width:100px"><img src=/code/tiny width=60>`, "p", "tiny", 1},
		{`<body style="background:#000"><img src=/code/dark style="filter:invert(1)">`, "", "dark", 1},
		{`<iframe src="http://other.test/login" height=250></iframe>`, "", "framed", 1},
		{`<h1>No code</h1>`, "h1", "", 0},
	} {
		path := fmt.Sprint("/qr", i)
		s.page(path, test.html)
		v.open(path)
		v.must(func(ctx context.Context, b *Browser) error {
			picture, count, err := b.QR(ctx, test.ref)
			if count != test.count || (err == nil) != (count > 0) {
				v.Errorf("%s: %d codes, %v", test.html, count, err)
			} else if count > 0 {
				v.want(scan(v.T, picture), "token="+test.want)
			}
			return nil
		})
	}
}

func scan(t *testing.T, data []byte) string {
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if size := picture.Bounds().Size(); size.X < minCodeSide || size.X > 3*minCodeSide {
		t.Errorf("the code is not cut out: %v", size)
	}
	source := gozxing.NewLuminanceSourceFromImage(picture)
	for _, source := range []gozxing.LuminanceSource{source, source.Invert()} {
		bitmap, _ := gozxing.NewBinaryBitmap(gozxing.NewHybridBinarizer(source))
		// Each way of reading stumbles on some soft edges.
		for _, hint := range []gozxing.DecodeHintType{gozxing.DecodeHintType_TRY_HARDER, gozxing.DecodeHintType_PURE_BARCODE} {
			if result, err := qrcode.NewQRCodeReader().Decode(bitmap, map[gozxing.DecodeHintType]any{hint: true}); err == nil {
				return result.GetText()
			}
		}
	}
	return "illegible"
}
