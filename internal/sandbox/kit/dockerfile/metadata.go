package dockerfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/image"
)

// maxPorts is every port of one protocol.
const maxPorts = 1 << 16

func (s *stage) label(i instruction) error {
	labels := map[string]string{}
	maps.Copy(labels, s.Config.Labels)
	for triple := range slices.Chunk(i.args, 3) { // name, value, separator
		pair, err := s.words(i, triple[:2])
		if err != nil {
			return err
		}
		labels[pair[0]] = pair[1]
	}
	s.Config.Labels = labels
	return nil
}

func (s *stage) expose(i instruction) error {
	words, err := s.words(i, i.args)
	if err != nil {
		return err
	}
	ports := slices.Clone(s.Config.Ports)
	for word := range strings.FieldsSeq(strings.Join(words, " ")) {
		numbers, protocol, _ := strings.Cut(word[strings.LastIndexByte(word, ':')+1:], "/") // Docker drops a host's address and port
		from, to, _ := strings.Cut(numbers, "-")
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		protocol = strings.ToLower(cmp.Or(protocol, "tcp"))
		if err1 != nil || err2 != nil || last < first || !slices.Contains([]string{"tcp", "udp", "sctp"}, protocol) {
			return i.invalid("%.40q is not a port such as 80, 53/udp or 8000-8010", word)
		}
		for port := first; port <= last; port++ {
			ports = append(ports, fmt.Sprint(port, "/", protocol))
		}
		if s.exposed += int(last-first) + 1; s.exposed > maxPorts {
			return i.invalid("there are more than %d ports", maxPorts)
		}
	}
	slices.Sort(ports)
	s.Config.Ports = slices.Compact(ports)
	return nil
}

func (s *stage) volume(i instruction) error {
	paths, err := s.words(i, i.args)
	if err != nil {
		return err
	}
	if slices.Contains(paths, "") {
		return i.invalid("a path is empty")
	}
	s.Config.Volumes = slices.Compact(slices.Sorted(slices.Values(append(paths, s.Config.Volumes...))))
	return nil
}

func (s *stage) stopSignal(i instruction) (err error) {
	if s.Config.StopSignal, err = s.word(i, i.args[0]); err != nil {
		return err
	}
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(s.Config.StopSignal), "SIG")
	number, _ := strconv.ParseUint(s.Config.StopSignal, 10, 7)
	if number == 0 && unix.SignalNum(name) == 0 && !strings.HasPrefix(name, "SIGRTM") {
		return i.invalid("%.40q is not a signal", s.Config.StopSignal)
	}
	return nil
}

func (s *stage) healthcheck(i instruction) error {
	check := &image.Healthcheck{}
	switch kind, command := strings.ToUpper(i.args[0]), i.args[1:]; {
	case kind == "NONE" && len(command) == 0:
		check.Test = []string{kind}
	case kind == "CMD" && len(command) > 0 && i.json:
		check.Test = append([]string{kind}, command...)
	case kind == "CMD" && len(command) > 0:
		check.Test = []string{"CMD-SHELL", strings.Join(command, " ")}
	default:
		return i.invalid("takes NONE, or CMD and a command")
	}
	times := map[string]*time.Duration{"interval": &check.Interval, "timeout": &check.Timeout, "start-period": &check.StartPeriod, "start-interval": new(time.Duration)}
	for _, name := range sortedKeys(times) {
		length, err := time.ParseDuration(cmp.Or(i.flag(name), "0"))
		if *times[name] = length; err != nil || length < 0 {
			return i.invalid("--%s takes a time such as 30s", name)
		}
	}
	retries, err := strconv.ParseUint(cmp.Or(i.flag("retries"), "0"), 10, 31)
	if err != nil {
		return i.invalid("--retries takes a number")
	}
	check.Retries, s.Config.Healthcheck = int(retries), check
	return nil
}
