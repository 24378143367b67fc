package packs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"magpie/internal/workspace"
)

// MaxArchive is the size of the largest file that can be installed.
const MaxArchive = 32 << 20

const (
	maxUnpacked = 100 << 20
	maxMembers  = 5000
	maxNesting  = 20 // folders in a member's path
)

var errBomb = fmt.Errorf("it unpacks to more than %s or %d files", workspace.Size(maxUnpacked), maxMembers)

// unpacker writes an archive's members to a folder, within the limits.
type unpacker struct {
	root    *os.Root
	room    int64 // bytes that may still be written
	members int
	folders map[string]bool // that were made, each of which counts as a member
}

// unpack puts the files of a zip, tar or tar.gz into a new folder. If markdown is set, any other
// file is taken for a lone SKILL.md. After an error the folder is left for the caller to remove.
func unpack(archive, dir string, markdown bool) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, room: maxUnpacked, folders: map[string]bool{".": true}}

	head := make([]byte, 512)
	_, _ = file.ReadAt(head, 0) // a short file is no archive
	switch {
	case bytes.HasPrefix(head, []byte("PK")):
		return u.zip(file)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return u.gzip(file)
	case bytes.HasPrefix(head[257:], []byte("ustar")):
		return u.tar(file)
	case markdown && !bytes.Contains(bytes.ToLower(head), []byte("<!doctype html")):
		return u.add(skillFile, 0, file)
	}
	return errors.New("it is not a zip, tar, tar.gz or Markdown file; for a repository, give the URL of its archive")
}

func (u *unpacker) zip(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(file, info.Size())
	if err != nil {
		return damaged(err)
	}
	if len(archive.File) > maxMembers {
		return errBomb
	}
	for _, member := range archive.File {
		content, err := member.Open()
		if err != nil {
			return damaged(err)
		}
		if err := errors.Join(u.add(member.Name, member.Mode(), content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) gzip(file io.Reader) error {
	plain, err := gzip.NewReader(file)
	if err != nil {
		return damaged(err)
	}
	// Headers and padding are not written, so they need a bound of their own.
	bounded := &io.LimitedReader{R: plain, N: 2 * maxUnpacked}
	if err = u.tar(bounded); err == nil {
		// The checksum comes last.
		if _, err = io.Copy(io.Discard, bounded); err != nil {
			err = damaged(err)
		}
	}
	if bounded.N == 0 {
		return errBomb
	}
	return err
}

func (u *unpacker) tar(file io.Reader) error {
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return damaged(err)
		case header.Typeflag == tar.TypeXGlobalHeader: // git notes its commit in one
			continue
		case header.Typeflag == tar.TypeLink:
			err = u.add(header.Name, fs.ModeSymlink, nil)
		default:
			err = u.add(header.Name, header.FileInfo().Mode(), archive)
		}
		if err != nil {
			return err
		}
	}
}

// add writes one member. Sizes that an archive declares are not believed.
func (u *unpacker) add(name string, mode fs.FileMode, content io.Reader) error {
	shown := oneLine(name, 200)
	name = strings.ReplaceAll(name, `\`, "/")
	parts := strings.Split(name, "/")
	onDrive := len(parts[0]) == 2 && parts[0][1] == ':'
	u.members++
	switch {
	case u.members > maxMembers || len(u.folders) > maxMembers:
		return errBomb
	case !filepath.IsLocal(name) || slices.Contains(parts, "..") || onDrive:
		return fmt.Errorf("the path %s leads out of the archive", shown)
	case len(parts) > maxNesting:
		return fmt.Errorf("the path %s is more than %d folders deep", shown, maxNesting)
	case mode.IsDir() || strings.HasSuffix(name, "/"):
		return nil
	case !mode.IsRegular():
		return fmt.Errorf("%s is a link or a special file; pack plain files only", shown)
	}
	for dir := path.Dir(name); !u.folders[dir]; dir = path.Dir(dir) {
		u.folders[dir] = true
	}
	if err := u.write(name, content); err != nil {
		return fmt.Errorf("unpacking %s: %w", shown, err)
	}
	return nil
}

func (u *unpacker) write(name string, content io.Reader) error {
	if err := u.root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	// Many archives carry no modes, so every file may be a script.
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	written, err := io.Copy(file, io.LimitReader(content, u.room+1))
	u.room -= written
	if u.room < 0 {
		err = errBomb
	}
	return errors.Join(err, file.Close())
}

func damaged(err error) error { return fmt.Errorf("the archive is damaged (%w); pack it again", err) }
