//go:build !linux

package shell

import (
	"context"
	"errors"
)

func hostState(context.Context) (string, error) {
	return "", errors.New("this tool reads /proc, which only Linux has; use shell with host instead")
}
