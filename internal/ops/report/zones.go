package report

import (
	_ "embed" // for the names
	"fmt"
	"slices"
	"strings"
	"time"
)

// zoneNames are those in Go's lib/time/zoneinfo.zip, which Go has no call to list.
//
//go:embed zones.txt
var zoneNames string

// Zones lists the time zones to offer.
func Zones() []string {
	return slices.DeleteFunc(strings.Fields(zoneNames), func(name string) bool {
		return name != "UTC" && (!strings.Contains(name, "/") || strings.HasPrefix(name, "Etc/"))
	})
}

// loadZone reads a zone's name in any capitals.
func loadZone(typed string) (*time.Location, error) {
	name := strings.ReplaceAll(typed, " ", "_")
	for known := range strings.FieldsSeq(zoneNames) {
		if strings.EqualFold(known, name) {
			name = known
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("the time zone %q is not known: give a name such as Europe/Berlin, America/New_York or UTC", typed)
	}
	return zone, nil
}
