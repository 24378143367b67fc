// Package pgtest runs temporary PostgreSQL servers for tests. Each has its own folder,
// and listens only on a Unix socket there. Where the server's programs are missing, tests are skipped.
//
// The tests of a package share one:
//
//	var server pgtest.Server
//
//	func TestMain(m *testing.M) {
//		defer server.Close()
//		m.Run()
//	}
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrMissing means that no server can be started on this machine.
var ErrMissing = errors.New("PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql/*/bin: install the server to run this")

// Server starts when it is first used. The zero value is ready.
type Server struct {
	// Durable, if set before that, makes commits wait for the disk, as benchmarks should.
	Durable bool

	once      sync.Once
	err       error
	bin, dir  string
	user      *syscall.Credential // nil for this process's
	janitor   *exec.Cmd
	lifeline  io.Closer
	databases atomic.Int64
}

// Private returns a server for one test alone, which may stop it.
func Private(t testing.TB) *Server {
	s := new(Server)
	t.Cleanup(s.Close)
	return s
}

// Ready starts the server unless it has been started, and says why that failed.
func (s *Server) Ready() error {
	s.once.Do(func() { s.err = s.create() })
	return s.err
}

// URL makes an empty database that lasts as long as the test. Parameters can be added after an "&".
func (s *Server) URL(t testing.TB) string {
	t.Helper()
	if err := s.Ready(); errors.Is(err, ErrMissing) {
		t.Skip(err)
	}
	name := fmt.Sprint("test", s.databases.Add(1))
	s.must(t, s.err)
	s.must(t, s.exec("create database "+name))
	t.Cleanup(func() { _ = s.exec("drop database " + name + " with (force)") }) // the test may have left the server stopped
	return s.url(name)
}

// Dump returns a database as plain SQL, without the settings and the commands for psql that differ between versions.
func (s *Server) Dump(t testing.TB, url string) string {
	t.Helper()
	sql, err := s.command(filepath.Join(s.bin, "pg_dump"), "--inserts", "--no-owner", url).Output()
	s.must(t, err)
	return regexp.MustCompile(`(?m)^(SET |--|\\).*\n`).ReplaceAllString(string(sql), "")
}

// Restore is URL for a database that holds what Dump has returned.
func (s *Server) Restore(t testing.TB, sql string) string {
	t.Helper()
	url := s.URL(t)
	s.must(t, execAt(url, sql))
	return url
}

// Socket is the path at which the server listens.
func (s *Server) Socket() string { return filepath.Join(s.dir, ".s.PGSQL.5432") }

// Stop ends the server as a crash would: with no checkpoint, and whatever is running.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	s.must(t, s.control("stop", "--mode=immediate"))
}

// Start starts the server after Stop, and returns once it accepts connections.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	s.must(t, s.control("start"))
}

// Restart is Stop and Start.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

// Close stops the server and deletes its folder. That also happens if the process dies without it.
func (s *Server) Close() {
	if s.janitor != nil {
		_ = s.lifeline.Close()
		_ = s.janitor.Wait()
		_ = os.Remove(s.dir) // the server's user can empty it, but may have no right to its parent
	}
}

func (s *Server) must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		t.Fatalf("the test's PostgreSQL: %v\n%s", err, log[max(0, len(log)-2000):])
	}
}

func (s *Server) url(database string) string {
	return "postgres:///" + database + "?user=magpie&port=5432&sslmode=disable&host=" + url.QueryEscape(s.dir)
}

func (s *Server) exec(sql string) error { return execAt(s.url("postgres"), sql) }

func execAt(url, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

func (s *Server) create() (err error) {
	s.bin = programs()
	if s.bin == "" {
		return ErrMissing
	}
	if s.user, err = unprivileged(); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return err
	}
	if err := s.startWatchdog(); err != nil {
		return errors.Join(err, os.Remove(s.dir))
	}
	if err := s.run("initdb", "--username=magpie", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"); err != nil {
		return err
	}
	settings := fmt.Sprintf("listen_addresses = ''\nport = 5432\nunix_socket_directories = '%s'\nmax_connections = 400\n"+
		"shared_buffers = 64MB\ndynamic_shared_memory_type = mmap\nfsync = %t\nfull_page_writes = %[2]t\n", s.dir, s.Durable)
	if err := os.WriteFile(filepath.Join(s.dir, "data", "postgresql.auto.conf"), []byte(settings), 0o600); err != nil {
		return err
	}
	return s.control("start")
}

// startWatchdog hands the folder to the server's user, and starts the process that cleans up once its input closes.
func (s *Server) startWatchdog() (err error) {
	if s.user != nil {
		if err := os.Chown(s.dir, int(s.user.Uid), int(s.user.Gid)); err != nil {
			return err
		}
	}
	janitor := s.command("/bin/sh", "-c", `read -r _; "$1/pg_ctl" stop --mode=immediate; rm -rf "$2"`, "sh", s.bin, s.dir)
	janitor.SysProcAttr.Setpgid = true // out of reach of the Ctrl-C that ends the tests
	if s.lifeline, err = janitor.StdinPipe(); err == nil {
		err = janitor.Start()
	}
	if err == nil {
		s.janitor = janitor
	}
	return err
}

func (s *Server) control(args ...string) error {
	return s.run("pg_ctl", append(args, "--wait", "--timeout=120", "--log="+filepath.Join(s.dir, "log"))...)
}

func (s *Server) run(program string, args ...string) error {
	if output, err := s.command(filepath.Join(s.bin, program), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

func (s *Server) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "PGDATA=" + filepath.Join(s.dir, "data")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

// programs finds the folder of the server's programs, or returns "".
func programs() string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	for _, path := range slices.Backward(found) {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Dir(path)
		}
	}
	return ""
}

// unprivileged is who runs the server if this process is root, which PostgreSQL refuses to be.
func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
