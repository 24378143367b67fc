package document

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// Compiling PDFium takes about as long as interpreting it for two dozen pages of text, so short
// files are interpreted. Compiled code is never kept: nothing that one parser wrote is run by another.
const (
	maxInterpretedPages = 16
	maxInterpretedBytes = 512 << 10
)

// errTooSlow is how work on an interpreted engine asks to start again on a compiled one.
var errTooSlow = errors.New("too much work for the interpreter")

// engine is an instance of PDFium's WebAssembly build.
type engine struct {
	lib  pdfium.Pdfium
	slow bool
}

// withEngine runs work on whichever engine will finish a file of this size first.
func withEngine(size int, work func(engine) (Document, error)) (Document, error) {
	run := func(config wazero.RuntimeConfig, slow bool) (Document, error) {
		pool, lib, err := startPDFium(config)
		if err != nil {
			return Document{}, fmt.Errorf("start the PDF reader: %w", err)
		}
		defer pool.Close() //nolint:errcheck // it only frees memory
		return work(engine{lib, slow})
	}
	if size <= maxInterpretedBytes {
		if doc, err := run(wazero.NewRuntimeConfigInterpreter(), true); !errors.Is(err, errTooSlow) {
			return doc, err
		}
	}
	return run(wazero.NewRuntimeConfig(), false)
}

func startPDFium(config wazero.RuntimeConfig) (pdfium.Pool, pdfium.Pdfium, error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	pool, err := webassembly.Init(webassembly.Config{
		Context:       ctx,
		RuntimeConfig: config.WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling),
		FSConfig:      wazero.NewFSConfig(), // no files, where the default is all of them
		MaxTotal:      1,
		Stdout:        io.Discard, Stderr: io.Discard,
	})
	if err != nil {
		return nil, nil, err
	}
	lib, err := pool.GetInstanceWithContext(ctx)
	return pool, lib, err
}
