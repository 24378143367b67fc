// Package backup copies a data folder into an archive and back, and compacts its store.
//
// An archive is a .tar.gz of a label, the folder's content under data/, and a manifest that
// sha256sum can check. Every folder comes before its content.
//
// Start at Backup.Write, Restore.From and TakeSnapshot.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"magpie/store/bolt"
)

// format is the number of the archive's layout. A change that an earlier version would misread raises it.
const format = 1

// Names in an archive.
const (
	labelName    = "magpie-backup.json"
	dataName     = "data"
	manifestName = "SHA256SUMS"
)

// Names in a data folder.
const (
	// StoreFile is the bbolt store.
	StoreFile   = "magpie.db"
	compacting  = StoreFile + ".compacting"
	spoolFolder = "outbox"
	unpacking   = "restore.unpacking"
	unfinished  = "restore.unfinished" // while it exists, the folder may hold a mix of old and restored data
	asidePrefix = "before-restore-"
	// snapshotFolder is not backed up. A restore moves it aside with the rest of the old data.
	snapshotFolder = "store.snapshots"
)

// transient reports whether a name at the top of a data folder is temporary, and so not backed up.
func transient(name string) bool {
	return slices.Contains([]string{"run", "skills.pending", "lost+found", StoreFile + bolt.HoldsSuffix, compacting, unpacking, unfinished}, name) || strings.HasPrefix(name, asidePrefix)
}

// Label describes an archive.
type Label struct {
	Format  int       `json:"format"`
	Version string    `json:"version"` // of the Magpie that wrote it
	Created time.Time `json:"created"`
	Owner   string    `json:"owner,omitempty"` // the name of the user who had the folder
}

// Count is how much has been read or written.
type Count struct {
	Files int
	Bytes int64
}

// meter counts what is written to it, reports that, and fails once its context has ended.
type meter struct {
	Count
	ctx    context.Context
	report func(Count)
}

func (m *meter) Write(p []byte) (int, error) {
	m.Bytes += int64(len(p))
	m.report(m.Count)
	return len(p), m.ctx.Err()
}

// manifestLine is a file's line as sha256sum writes it.
func manifestLine(name string, sum []byte) string {
	if !strings.ContainsAny(name, "\\\n\r") {
		return fmt.Sprintf("%x  %s\n", sum, name)
	}
	return fmt.Sprintf("\\%x  %s\n", sum, strings.NewReplacer("\\", `\\`, "\n", `\n`, "\r", `\r`).Replace(name))
}

var errNotBackup = errors.New("it is not a Magpie backup")

// reader reads an untrusted archive.
type reader struct {
	Label
	zipped  *gzip.Reader
	entries *tar.Reader
}

func newReader(from io.Reader) (*reader, error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return nil, errNotBackup
	}
	r := &reader{zipped: zipped, entries: tar.NewReader(zipped)}
	header, err := r.entries.Next()
	if err != nil || header.Name != labelName {
		return nil, errNotBackup
	}
	if err := json.NewDecoder(io.LimitReader(r.entries, 1<<16)).Decode(&r.Label); err != nil {
		return nil, damaged(err)
	}
	if r.Format > format {
		return nil, fmt.Errorf("it has format %d and this Magpie reads format %d: use Magpie %q, which wrote it", r.Format, format, r.Version)
	}
	return r, nil
}

func damaged(cause error) error {
	if errors.Is(cause, io.ErrUnexpectedEOF) || errors.Is(cause, io.EOF) {
		return errors.New("it is cut short; copy it again")
	}
	return fmt.Errorf("it is damaged: %w", cause)
}

// each checks the whole archive, and passes each entry to take, named by its path in the data folder.
// No path leaves that folder or leads through a link, but the content is verified only once each returns nil.
func (r *reader) each(m *meter, take func(*tar.Header, io.Reader) error) error {
	kinds := map[string]byte{dataName: tar.TypeDir}
	var manifest []string
	for {
		header, err := r.entries.Next()
		if err != nil {
			return damaged(err)
		}
		if header.Name == manifestName {
			break
		}
		full := strings.TrimSuffix(header.Name, "/")
		name := strings.TrimPrefix(full, dataName+"/")
		switch {
		case kinds[path.Dir(full)] != tar.TypeDir || full != path.Clean(full) || !filepath.IsLocal(name):
			return fmt.Errorf("%q lies outside the backup's folders, or behind a link", header.Name)
		case kinds[full] != 0:
			return fmt.Errorf("%q is in it twice", header.Name)
		case transient(name) && path.Dir(name) == ".", !slices.Contains([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink}, header.Typeflag):
			return fmt.Errorf("%q is nothing that a backup holds", header.Name)
		}
		kinds[full] = header.Typeflag
		sum := sha256.New()
		content := io.TeeReader(r.entries, io.MultiWriter(sum, m))
		header.Name = name
		if err := take(header, content); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg {
			m.Files++
			manifest = append(manifest, manifestLine(full, sum.Sum(nil)))
		}
	}
	if kinds[path.Join(dataName, StoreFile)] != tar.TypeReg {
		return errors.New("it holds no store")
	}
	return r.finish(manifest)
}

// finish compares the manifest with the lines that it should have, and reads on to gzip's checksum, which covers names and links too.
func (r *reader) finish(manifest []string) error {
	for _, want := range manifest {
		got := make([]byte, len(want))
		if _, err := io.ReadFull(r.entries, got); err != nil {
			return damaged(err)
		}
		if string(got) != want {
			_, name, _ := strings.Cut(strings.TrimSuffix(want, "\n"), "  ")
			return damaged(fmt.Errorf("%q does not match the manifest", name))
		}
	}
	if n, _ := r.entries.Read(make([]byte, 1)); n > 0 {
		return damaged(errors.New("it lacks files that the manifest lists"))
	}
	if _, err := r.entries.Next(); err == nil {
		return damaged(errors.New("something follows the manifest"))
	}
	if _, err := io.Copy(io.Discard, r.zipped); err != nil {
		return damaged(err)
	}
	return nil
}
