package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"runtime/debug"
	"slices"
)

// The pages are read here with every offset checked. bbolt's own check follows them
// through its memory map on a goroutine of its own, where a bad one ends the process.

// bbolt's layout, in the machine's byte order.
const (
	pageHeader   = 16 // id, flags, count, overflow
	elementSize  = 16
	bucketHeader = 16 // root page, sequence

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketEntry  = 0x01

	// Offsets in a meta page.
	metaRoot     = 32
	metaFreelist = 48
	metaChecksum = 72

	maxDepth = 64
)

var native = binary.NativeEndian

// ErrHeader means that the file can be read only as it was at one of its last two commits.
var ErrHeader = errors.New("one of the file's two headers is damaged, so its last write may be lost: start Magpie once, which mends that")

// DamageError says what is wrong with a file. It is an ErrDamaged.
type DamageError struct{ What string }

func (e DamageError) Error() string { return e.What + ", so " + ErrDamaged.Error() }
func (e DamageError) Unwrap() error { return ErrDamaged }

func damage(format string, args ...any) error { return DamageError{fmt.Sprintf(format, args...)} }

// guard runs do, and returns as an error the panic or the fault that a damaged page causes in bbolt.
func guard(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damage("%v", cause)
		}
	}()
	return do()
}

// Verify reads all of the store, and fails if it is damaged. A write that makes the store grow waits for it.
func (db *DB) Verify() error {
	return db.view(func(t *tx) { _, t.err = t.verify() })
}

// Check fails unless a store that is not open is sound, and this version can read it.
func Check(path string) error {
	return inspect(path, func(t *tx) {
		_, t.err = t.verify()
		t.Fail(t.checkHeaders())
	})
}

// Scrub is Check for a new copy of a store. It also erases the copy's free pages, which hold deleted data.
func Scrub(file *os.File) error {
	var v *verifier
	if err := inspect(file.Name(), func(t *tx) { v, t.err = t.verify() }); err != nil {
		return err
	}
	blank := make([]byte, v.pageSize)
	for _, id := range v.free {
		if _, err := file.WriteAt(blank, int64(id*v.pageSize)); err != nil {
			return err
		}
	}
	return nil
}

// checkHeaders fails unless both meta pages are sound. Nothing may be writing to the file.
func (t *tx) checkHeaders() error {
	file, err := os.Open(t.DB().Path())
	if err != nil {
		return err
	}
	defer file.Close()
	for id := range 2 {
		meta, sum := make([]byte, metaChecksum+8), fnv.New64a()
		if _, err := file.ReadAt(meta, int64(id*t.DB().Info().PageSize)); err != nil {
			return err
		}
		_, _ = sum.Write(meta[pageHeader:metaChecksum]) // a hash takes all
		if sum.Sum64() != native.Uint64(meta[metaChecksum:]) {
			return ErrHeader
		}
	}
	return nil
}

// firstPage is a writer that keeps the first page of a transaction's copy, which is its meta page, and then fails.
type firstPage []byte

func (f *firstPage) Write(p []byte) (int, error) {
	*f = bytes.Clone(p)
	return 0, io.ErrShortWrite
}

// verifier walks the pages of one transaction.
type verifier struct {
	file     *os.File
	pageSize uint64
	seen     []bool // by page
	free     []uint64
	format   []byte
	badValue error
}

// verify checks that each page is used once or free, that keys are in order, and that values are intact.
func (t *tx) verify() (*verifier, error) {
	var meta firstPage
	if _, err := t.WriteTo(&meta); len(meta) < metaChecksum {
		return nil, err
	}
	file, err := os.Open(t.DB().Path())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	v := &verifier{file: file, pageSize: uint64(len(meta)), seen: make([]bool, t.Size()/int64(len(meta)))}
	v.seen[0], v.seen[1] = true, true
	if err := v.tree(native.Uint64(meta[metaRoot:]), span{}); err != nil {
		return nil, err
	}
	if err := v.freelist(native.Uint64(meta[metaFreelist:])); err != nil {
		return nil, err
	}
	if id := slices.Index(v.seen, false); id >= 0 {
		return nil, damage("page %d is neither used nor free", id)
	}
	if _, err := readableFormat(v.format); err != nil {
		return nil, err
	}
	return v, v.badValue
}

func (v *verifier) claim(id uint64) error {
	if id >= uint64(len(v.seen)) || v.seen[id] {
		return damage("page %d is used twice or lies beyond the end", id)
	}
	v.seen[id] = true
	return nil
}

// page claims and reads a page, together with those into which it overflows.
func (v *verifier) page(id uint64) ([]byte, error) {
	if err := v.claim(id); err != nil {
		return nil, err
	}
	page := make([]byte, v.pageSize)
	if _, err := v.file.ReadAt(page, int64(id*v.pageSize)); err != nil {
		return nil, damage("page %d cannot be read (%v)", id, err)
	}
	if native.Uint64(page) != id {
		return nil, damage("page %d is overwritten", id)
	}
	overflow := uint64(native.Uint32(page[12:]))
	for n := range overflow {
		if err := v.claim(id + 1 + n); err != nil {
			return nil, err
		}
	}
	page = append(page, make([]byte, overflow*v.pageSize)...)
	if _, err := v.file.ReadAt(page[v.pageSize:], int64((id+1)*v.pageSize)); err != nil {
		return nil, damage("page %d cannot be read (%v)", id, err)
	}
	return page, nil
}

func (v *verifier) freelist(id uint64) error {
	page, err := v.page(id)
	if err != nil {
		return err
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHeader:]
	if count == 0xffff { // a longer list begins with its length
		count, ids = native.Uint64(ids), ids[8:]
	}
	if native.Uint16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return damage("page %d is overwritten", id)
	}
	for i := range count {
		free := native.Uint64(ids[8*i:])
		if err := v.claim(free); err != nil {
			return err
		}
		v.free = append(v.free, free)
	}
	return nil
}

// span is the part of a bucket that a page holds. The root has no bucket, and a nil key is no bound.
type span struct {
	in        bucket
	from, end []byte
	depth     int
}

func (v *verifier) tree(id uint64, s span) error {
	page, err := v.page(id)
	if err != nil {
		return err
	}
	return v.node(id, page, s)
}

// element is a leaf's key and value, or a branch's key and child.
type element struct {
	key, value []byte
	isBucket   bool
	child      uint64
}

// elements reports false if the page is no branch or leaf, or points outside itself.
func elements(page []byte) (all []element, branch, ok bool) {
	if len(page) < pageHeader {
		return nil, false, false
	}
	flags, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	branch = flags == branchPage && count > 0
	if !branch && flags != leafPage || pageHeader+count*elementSize > len(page) {
		return nil, false, false
	}
	for i := range count {
		rest := page[pageHeader+i*elementSize:]
		field := func(n int) uint64 { return uint64(native.Uint32(rest[4*n:])) }
		e, at, keySize, valueSize := element{isBucket: field(0) == bucketEntry}, field(1), field(2), field(3)
		if branch {
			e, at, keySize, valueSize = element{child: native.Uint64(rest[8:])}, field(0), field(1), 0
		}
		if keySize == 0 || at+keySize+valueSize > uint64(len(rest)) || !branch && field(0) > bucketEntry {
			return nil, false, false
		}
		e.key, e.value = rest[at:][:keySize], rest[at+keySize:][:valueSize]
		all = append(all, e)
	}
	return all, branch, true
}

func (v *verifier) node(id uint64, page []byte, s span) error {
	all, branch, ok := elements(page)
	if !ok || s.depth > maxDepth {
		return damage("page %d is overwritten", id)
	}
	for i, e := range all {
		end := s.end
		if i+1 < len(all) {
			end = all[i+1].key
		}
		var err error
		switch {
		case bytes.Compare(e.key, s.from) < 0 || end != nil && bytes.Compare(e.key, end) >= 0:
			err = damage("the keys of page %d are out of order", id)
		case branch:
			err = v.tree(e.child, span{s.in, e.key, end, s.depth + 1})
		case e.isBucket != (s.in == "") || e.isBucket && len(e.value) < bucketHeader:
			err = damage("page %d is overwritten", id)
		case !e.isBucket:
			v.value(id, s.in, e)
		case native.Uint64(e.value) == 0: // a small bucket lies within its entry
			err = v.node(id, e.value[bucketHeader:], span{in: bucket(e.key)})
		default:
			err = v.tree(native.Uint64(e.value), span{in: bucket(e.key)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// value only notes a bad one, since in a newer format it may be right.
func (v *verifier) value(id uint64, in bucket, e element) {
	if in == metaBucket && string(e.key) == formatKey {
		v.format = e.value
		return
	}
	switch in {
	case metaBucket, sessionsBucket, inboxBucket, journalBucket, earlierBucket, outboxBucket, tasksBucket, recordsBucket:
		if !intact(e.key, e.value) {
			v.badValue = damage("an entry of its %s, on page %d, is garbled", in, id)
		}
	}
}
