package qq

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"magpie/channels"
	"magpie/internal/backoff"
)

// The values of file_type.
const (
	imageFile = 1
	voiceFile = 3
	otherFile = 4
)

const (
	maxMedia = 20 << 20 // of an image or a voice message
	// maxInline is the largest file that goes in one request, which holds it in memory.
	maxInline = 2 << 20
	// headSize is how much of a file md5_10m covers.
	headSize = 10_002_432

	chunkTries = 3
	chunkPause = time.Second
)

// media is a finished upload, as a message refers to it.
type media struct {
	Info string `json:"file_info"`
}

// fileInfo is the file's type and name, which each step of an upload repeats.
type fileInfo struct {
	Type int    `json:"file_type"`
	Name string `json:"file_name"`
}

// uploadRequest is the request that finishes an upload, with the content itself or the id of its chunks.
type uploadRequest struct {
	fileInfo
	Data   []byte `json:"file_data,omitempty"`
	Upload string `json:"upload_id,omitempty"`
	Send   bool   `json:"srv_send_msg"` // true would use up the quota of active messages
}

type chunk struct {
	Index number `json:"index"`
	URL   string `json:"presigned_url"`
}

// sendFile sends speech as a voice message and a PNG or JPEG as an image if QQ accepts them that way,
// and anything else as a file.
func (a *Adapter) sendFile(ctx context.Context, to chat, part channels.Part) error {
	file := part.File
	if file.Size == 0 {
		return channels.Fail(channels.Rejected, "the file is empty, and QQ takes no empty files")
	}
	uploads := map[fileInfo]media{}
	send := func(part channels.Part, as form, info fileInfo) (err error) {
		if uploads[info].Info == "" {
			if uploads[info], err = a.upload(ctx, to, file, info); err != nil {
				return err
			}
		}
		return a.sendAs(ctx, to, part, as, outgoing{Type: mediaMessage, Media: uploads[info]})
	}
	if kind := mediaType(file); kind != otherFile {
		err := send(part, rich, fileInfo{kind, file.Name})
		if remedyFor(err) != sendAsFile && !channels.FailedAs(err, channels.BadMarkup) && !refusedWithoutReason(err, part) {
			return err
		}
	}
	ordinary := fileInfo{otherFile, file.Name}
	err := send(part, plain, ordinary)
	if channels.FailedAs(err, channels.BadMarkup) { // QQ takes the name for a link
		err = send(part, plainest, fileInfo{otherFile, strings.ReplaceAll(file.Name, ".", "_")})
	} else if refusedWithoutReason(err, part) {
		err = send(part, plainest, ordinary)
	}
	if uploads[ordinary].Info == "" { // the upload failed, and that does not depend on the message being replied to
		return err
	}
	return orSendActive(err, part, func(part channels.Part) error { return send(part, plain, ordinary) })
}

func mediaType(file *channels.File) int {
	switch kind := file.ContentType(); {
	case file.Size > maxMedia:
	case file.Voice:
		return voiceFile
	case kind == "image/png" || kind == "image/jpeg":
		return imageFile
	}
	return otherFile
}

func (a *Adapter) upload(ctx context.Context, to chat, file *channels.File, as fileInfo) (media, error) {
	if file.Size <= maxInline {
		data, err := io.ReadAll(file.Reader())
		if err != nil {
			return media{}, fmt.Errorf("reading the file: %w", err)
		}
		uploaded, err := a.submit(ctx, to, uploadRequest{fileInfo: as, Data: data})
		if !chunksMayHelp(err) {
			return uploaded, err
		}
	}
	id, err := a.uploadChunks(ctx, to, file, as)
	if err != nil {
		return media{}, err
	}
	return a.submit(ctx, to, uploadRequest{fileInfo: as, Upload: id})
}

// chunksMayHelp reports whether an inline upload may have failed for being inline,
// which QQ no longer documents and refuses under no particular code.
func chunksMayHelp(err error) bool {
	return remedyFor(err) == simplify || channels.FailedAs(err, channels.Transient, channels.TooLarge)
}

func (a *Adapter) submit(ctx context.Context, to chat, file uploadRequest) (media, error) {
	var uploaded media
	err := a.post(ctx, to.path+"/files", file, &uploaded)
	if err == nil && uploaded.Info == "" {
		err = errors.New("QQ took the file but gave nothing to send it by")
	}
	return uploaded, err
}

// uploadChunks returns the id of the upload. The next attempt after a failure prepares a new one.
func (a *Adapter) uploadChunks(ctx context.Context, to chat, file *channels.File, as fileInfo) (string, error) {
	wholeMD5 := md5.New()
	wholeSHA1 := sha1.New()
	headMD5 := md5.New()
	whole := io.MultiWriter(wholeMD5, wholeSHA1)
	content := file.Reader()
	_, headErr := io.Copy(io.MultiWriter(whole, headMD5), io.LimitReader(content, headSize))
	_, restErr := io.Copy(whole, content)
	if err := cmp.Or(headErr, restErr); err != nil {
		return "", fmt.Errorf("reading the file: %w", err)
	}
	var plan struct {
		ID     string  `json:"upload_id"`
		Block  number  `json:"block_size"`
		Chunks []chunk `json:"parts"`
	}
	err := a.post(ctx, to.path+"/upload_prepare", struct {
		fileInfo
		Size    int64  `json:"file_size,string"`
		MD5     string `json:"md5"`
		SHA1    string `json:"sha1"`
		HeadMD5 string `json:"md5_10m"`
	}{as, file.Size, digest(wholeMD5), digest(wholeSHA1), digest(headMD5)}, &plan)
	if err != nil {
		return "", err
	}
	block := int64(plan.Block)
	if plan.ID == "" || block <= 0 || int64(len(plan.Chunks)) != (file.Size-1)/block+1 {
		return "", errors.New("QQ's plan for the upload does not fit the file")
	}
	// Indexes start at 0 or at 1, so a chunk's offset follows from its rank.
	slices.SortFunc(plan.Chunks, func(x, y chunk) int { return cmp.Compare(x.Index, y.Index) })
	for rank, c := range plan.Chunks {
		offset := int64(rank) * block
		data := make([]byte, min(block, file.Size-offset))
		if n, err := file.Content.ReadAt(data, offset); n < len(data) {
			return "", fmt.Errorf("reading the file: %w", err)
		}
		if err := retryChunk(ctx, func() error { return a.putChunk(ctx, to, plan.ID, c, data) }); err != nil {
			return "", err
		}
	}
	return plan.ID, nil
}

func (a *Adapter) putChunk(ctx context.Context, to chat, upload string, c chunk, data []byte) error {
	// The link is signed, and its host must not get the bot's token.
	got, err := channels.Request{Method: http.MethodPut, URL: c.URL, Body: channels.Body{Data: data}}.Do(ctx, a.env.HTTP, maxResponse)
	if err != nil {
		return fmt.Errorf("reaching QQ: %w", err)
	}
	if !got.OK() {
		return fmt.Errorf("QQ's storage answered a part of the file with HTTP %d", got.Status)
	}
	return a.post(ctx, to.path+"/upload_part_finish", struct {
		Upload string `json:"upload_id"`
		Index  number `json:"part_index"`
		Size   int    `json:"block_size,string"`
		MD5    string `json:"md5"`
	}{upload, c.Index, len(data), fmt.Sprintf("%x", md5.Sum(data))}, nil)
}

// retryChunk retries a chunk after a temporary failure, so that the earlier chunks need not be sent again.
func retryChunk(ctx context.Context, put func() error) error {
	for try := 1; ; try++ {
		err := put()
		if try == chunkTries || !channels.FailedAs(err, channels.Transient) || !backoff.Sleep(ctx, chunkPause) {
			return err
		}
	}
}

func digest(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)) }
