package shell

import (
	"context"
	"errors"

	"magpie/agent/tools"
)

func systemTool() tools.Tool {
	const doc = "The host's CPU, load, memory, disks, top processes and failed systemd units. For owners; needs no approval."
	return tools.New("system", doc, tools.ReadOnly, func(ctx context.Context, call *tools.Call, _ struct{}) (string, error) {
		if !call.Owner {
			return "", errors.New("only an owner can see the state of the host")
		}
		return hostState(ctx)
	}).In(tools.System).OnDemand("the host's CPU, memory, disks, processes and failed units")
}
