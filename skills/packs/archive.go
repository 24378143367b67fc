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

	"magpie/internal/safefs"
	"magpie/internal/workspace"
)

const (
	maxArchive  = 32 << 20
	maxUnpacked = 100 << 20
	maxMembers  = 5000
	maxNesting  = 20 // folders in a member's path
)

var errTooLarge = fmt.Errorf("it unpacks to more than %s or %d files", workspace.FormatSize(maxUnpacked), maxMembers)

// unpacker writes an archive's members to a folder, within the limits.
type unpacker struct {
	out     safefs.Extractor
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
	root, err := safefs.MkdirRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{out: safefs.Extractor{Root: root}, room: maxUnpacked, folders: map[string]bool{".": true}}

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
		return errTooLarge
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
	bounded := safefs.Limit(plain, 2*maxUnpacked, errTooLarge)
	if err := u.tar(bounded); err != nil {
		return err
	}
	// The checksum comes last.
	if _, err := io.Copy(io.Discard, bounded); err != nil {
		return damaged(err)
	}
	return nil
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
		return errTooLarge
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
	limited := safefs.Limit(content, u.room, errTooLarge)
	// Many archives carry no modes, so every file may be a script.
	if err := u.out.Extract(&tar.Header{Name: name, Mode: 0o700}, limited); err != nil {
		return fmt.Errorf("unpacking %s: %w", shown, err)
	}
	u.room -= limited.Count
	return nil
}

func damaged(err error) error {
	if errors.Is(err, errTooLarge) {
		return errTooLarge
	}
	return fmt.Errorf("the archive is damaged (%w); pack it again", err)
}
