package config

import (
	"os"
	"strings"
	"time"
	_ "time/tzdata" // containers often have no zone files
)

// Zone is the configured time zone, or else the host's.
func (c *Config) Zone() *time.Location {
	if zone := namedZone(c.Timezone); zone != nil {
		return zone
	}
	return hostZone("/etc/localtime", "/etc/timezone")
}

// hostZone finds the host's zone under its IANA name, which receipts show and jobs store.
// Go calls it "Local", and that is the answer only if the host gives no name.
func hostZone(link, nameFile string) *time.Location {
	var names []string
	tz, set := os.LookupEnv("TZ")
	switch tz = strings.TrimPrefix(tz, ":"); {
	case set && tz == "":
		return time.UTC
	case set && tz != link:
		names = []string{tz}
	default:
		// Either may be missing, which gives an empty name.
		target, _ := os.Readlink(link)
		content, _ := os.ReadFile(nameFile)
		names = []string{target, strings.TrimSpace(string(content))}
	}
	for _, name := range names {
		if _, below, isPath := strings.Cut(name, "zoneinfo/"); isPath {
			name = strings.TrimPrefix(below, "posix/")
		}
		if zone := namedZone(name); zone != nil {
			return zone
		}
	}
	return time.Local
}

// namedZone returns nil unless name is an IANA name.
func namedZone(name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil
	}
	return zone
}
