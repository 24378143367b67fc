// Package qqtext describes QQ's cards and faces as text, for the official API and for OneBot alike.
package qqtext

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"magpie/channels"
	"magpie/channels/render"
)

// The most that is kept of a card.
const (
	maxFields = 100
	maxField  = 4000 // characters
	maxCard   = 8000
	maxDepth  = 16
)

// Card describes a card in JSON or XML. Each app has fields of its own, so it gives all of them except
// known ids, settings and icons. Of a malformed card it gives what can be read.
func Card(data []byte) string {
	var c card
	if data = bytes.TrimSpace(data); bytes.HasPrefix(data, []byte("<")) {
		c.readXML(xml.NewDecoder(bytes.NewReader(data)))
	} else {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		c.readJSON(decoder, nil)
	}
	return channels.Tag("card", render.Clip(strings.Join(c.fields, "; "), maxCard))
}

type card struct {
	fields []string
	texts  []string // the values already added, to skip repeats
}

// add records a value under the last key of its path. It skips repeats, since cards put one text under several keys.
func (c *card) add(path []string, value string) {
	value = render.Clip(strings.TrimSpace(strings.ToValidUTF8(value, "")), maxField)
	if value == "" || len(c.fields) == maxFields || slices.Contains(c.texts, value) || slices.ContainsFunc(path, isIgnored) || strings.HasPrefix(value, "mqqapi:") {
		return
	}
	if strings.Trim(value, "0123456789.-") != "" { // equal numbers need not mean the same
		c.texts = append(c.texts, value)
	}
	if len(path) > 0 {
		value = path[len(path)-1] + ": " + value
	}
	c.fields = append(c.fields, value)
}

func isIgnored(key string) bool {
	switch key = strings.ToLower(key); key {
	case "app", "appid", "app_type", "apptype", "bizsrc", "config", "ctime", "encode", "extra", "msg_seq", "token", "ver", "view":
		return true
	}
	return strings.HasSuffix(key, "icon") || strings.HasSuffix(key, "logo") || key == "avatar"
}

// readJSON reads one value, and reports whether more can follow.
func (c *card) readJSON(decoder *json.Decoder, path []string) bool {
	token, err := decoder.Token()
	if err != nil || len(path) > maxDepth {
		return false
	}
	switch token := token.(type) {
	case json.Delim:
		for decoder.More() {
			key := "item"
			if token == '{' {
				name, _ := decoder.Token() // an error comes again with the value
				key = fmt.Sprint(name)
			} else if len(path) > 0 {
				key = path[len(path)-1]
			}
			if !c.readJSON(decoder, append(path, key)) {
				return false
			}
		}
		_, err = decoder.Token()
	case string:
		if slices.Contains(path, "mannounce") { // a group's announcement has its texts in base64
			if text, err := base64.StdEncoding.DecodeString(token); err == nil && utf8.Valid(text) {
				token = string(text)
			}
		}
		c.add(path, token)
	case json.Number, bool:
		c.add(path, fmt.Sprint(token))
	}
	return err == nil
}

// readXML takes the text of each element, and the attributes that are not about layout.
func (c *card) readXML(decoder *xml.Decoder) {
	decoder.Strict = false // addresses come with bare ampersands
	var element []string
	for {
		token, err := decoder.Token()
		if err != nil {
			return
		}
		switch token := token.(type) {
		case xml.StartElement:
			element = []string{token.Name.Local}
			for _, attribute := range token.Attr {
				switch name := attribute.Name.Local; name {
				case "brief", "url", "cover", "src", "title", "summary":
					c.add([]string{name}, attribute.Value)
				case "name":
					c.add(element, attribute.Value)
				}
			}
		case xml.CharData:
			c.add(element, string(token))
		}
	}
}

const maxFace = 40 // characters

// faces names QQ's built-in faces by id. The newer ones come with their names.
const faces = `
 0=惊讶 1=撇嘴 2=色 3=发呆 4=得意 5=流泪 6=害羞 7=闭嘴 8=睡 9=大哭 10=尴尬 11=发怒 12=调皮 13=呲牙
 14=微笑 15=难过 16=酷 18=抓狂 19=吐 20=偷笑 21=可爱 22=白眼 23=傲慢 24=饥饿 25=困 26=惊恐 27=流汗 28=憨笑
 29=悠闲 30=奋斗 31=咒骂 32=疑问 33=嘘 34=晕 35=折磨 36=衰 37=骷髅 38=敲打 39=再见 41=发抖 42=爱情 43=跳跳
 46=猪头 49=拥抱 53=蛋糕 54=闪电 55=炸弹 56=刀 57=足球 59=便便 60=咖啡 61=饭 63=玫瑰 64=凋谢 66=爱心 67=心碎
 69=礼物 74=太阳 75=月亮 76=赞 77=踩 78=握手 79=胜利 85=飞吻 86=怄火 89=西瓜 96=冷汗 97=擦汗 98=抠鼻 99=鼓掌
 100=糗大了 101=坏笑 102=左哼哼 103=右哼哼 104=哈欠 105=鄙视 106=委屈 107=快哭了 108=阴险 109=左亲亲 110=吓 111=可怜 112=菜刀 113=啤酒
 114=篮球 115=乒乓 116=示爱 118=抱拳 119=勾引 120=拳头 121=差劲 122=爱你 123=NO 124=OK 125=转圈 129=挥手 144=喝彩 147=棒棒糖
 171=茶 173=泪奔 174=无奈 175=卖萌 176=小纠结 179=doge 180=惊喜 181=骚扰 182=笑哭 183=我最美 201=点赞 203=托脸 212=托腮 214=啵啵
 219=蹭一蹭 222=抱抱 227=拍手 232=佛系 240=喷脸 243=甩头 246=加油抱抱 262=脑阔疼 264=捂脸 265=辣眼睛 266=哦哟 267=头秃 268=问号脸 269=暗中观察
 270=emm 271=吃瓜 272=呵呵哒 273=我酸了 277=汪汪 278=汗 281=无眼笑 282=敬礼 284=面无表情 285=摸鱼 287=哦 289=睁眼 290=敲开心 293=摸锦鲤
 294=期待 297=拜谢 298=元宝 299=牛啊 305=右亲亲 306=牛气冲天 307=喵喵 314=仔细分析 315=加油 318=崇拜 319=比心 320=庆祝 322=拒绝 324=吃糖
 326=生气`

// Face describes a built-in face by its name or, if that is not given, by its id.
func Face(id, name string) string {
	if name = strings.Trim(name, "[]/ "); name == "" {
		for face := range strings.FieldsSeq(faces) {
			if known, ok := strings.CutPrefix(face, id+"="); ok {
				return channels.Tag("emoji", known)
			}
		}
	}
	return channels.Tag("emoji", render.Clip(name, maxFace))
}
