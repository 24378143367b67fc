package backup

import (
	"os"
	"os/user"
	"strconv"
)

// owner is whose a file is. The zero value is root.
type owner struct{ user, group int }

// ownerNamed is that user of this machine, or root if there is none.
func ownerNamed(name string) (o owner) {
	if found, err := user.Lookup(name); err == nil {
		o.user, _ = strconv.Atoi(found.Uid)
		o.group, _ = strconv.Atoi(found.Gid)
	}
	return o
}

func (o owner) name() string {
	if found, err := user.LookupId(strconv.Itoa(o.user)); err == nil {
		return found.Username
	}
	return ""
}

// give hands over what root has made. What another user makes stays theirs.
func (o owner) give(root *os.Root, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return root.Lchown(name, o.user, o.group)
}
