package session

import (
	"fmt"
	"time"
)

// zonePackage has the files that Go, Qt and glibc look a zone's name up in.
const zonePackage = "tzdata"

// zoneVariable returns the variable that gives programs a date's offset from
// UTC, or nil for none. Only glibc reads a bare offset, so it names a zone that
// has the offset all year, where there is one.
func zoneVariable(date time.Time) []string {
	const hour = 60 * 60
	_, offset := date.Zone()
	name, named := map[string]string{
		"-09:30": "Pacific/Marquesas", "+04:30": "Asia/Kabul", "+05:30": "Asia/Kolkata", "+05:45": "Asia/Kathmandu",
		"+06:30": "Asia/Yangon", "+08:45": "Australia/Eucla", "+09:30": "Australia/Darwin",
	}[date.Format("-07:00")]
	switch { // Both of the other forms count westward.
	case offset == 0:
		return nil
	case named:
	case offset%hour == 0 && offset >= -12*hour:
		name = fmt.Sprintf("Etc/GMT%+d", -offset/hour)
	default:
		name = "<" + date.Format("-0700") + ">" + date.In(time.FixedZone("", -offset)).Format("-07:00")
	}
	return []string{"TZ=" + name}
}
