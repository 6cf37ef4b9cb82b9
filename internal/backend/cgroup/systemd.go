//go:build linux

package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	systemdName    = "org.freedesktop.systemd1"
	systemdManager = systemdName + ".Manager"
	systemdTimeout = 30 * time.Second
)

func systemdRuns() bool {
	_, err := os.Lstat("/run/systemd/system")
	return err == nil
}

// startScope has systemd move the guest into a new scope whose subtree is
// ours, and returns the scope's folder. systemd removes it once it is empty.
func startScope(ctx context.Context, name string, guestPID int) (string, error) {
	unit := fmt.Sprintf("%s-%d.scope", name, guestPID)
	socket, err := managerSocket()
	if err != nil {
		return "", err
	}
	if err := askManager(ctx, socket, unit, guestPID); err != nil {
		return "", fault.Hint(fmt.Errorf("ask systemd for a cgroup: %w", err),
			"journalctl says why; a user's manager needs the system's D-Bus (the dbus package) to take over a process")
	}
	guest, err := layoutOf(strconv.Itoa(guestPID))
	if err == nil && !strings.HasSuffix(guest.v2, "/"+unit) {
		err = fmt.Errorf("systemd started %s but did not move the sandbox into it", unit)
	}
	return guest.v2, err
}

// managerSocket finds where this user's manager takes calls directly, which
// needs no session bus. After su, XDG_RUNTIME_DIR may be unset or another user's.
func managerSocket() (string, error) {
	uid := strconv.Itoa(os.Geteuid())
	if uid == "0" {
		return "/run/systemd/private", nil
	}
	for _, dir := range []string{"/run/user/" + uid, os.Getenv("XDG_RUNTIME_DIR")} {
		if socket := dir + "/systemd/private"; unix.Access(socket, unix.W_OK) == nil {
			return socket, nil
		}
	}
	return "", fault.Hint(errors.New("this user has no systemd manager to delegate a cgroup"),
		"log in on a console or over ssh (su and sudo start no session), or as root run: loginctl enable-linger "+uid)
}

func askManager(ctx context.Context, socket, unit string, pid int) error {
	ctx, cancel := context.WithTimeout(ctx, systemdTimeout)
	defer cancel()
	conn, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(socket),
		dbus.WithContext(ctx), dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
	if err != nil {
		return err
	}
	defer conn.Close()
	signals := make(chan *dbus.Signal, 16)
	conn.Signal(signals)
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return err
	}

	type property struct {
		Name  string
		Value any
	}
	properties := []property{
		{"Description", "agentbox sandbox"},
		{"PIDs", []uint32{uint32(pid)}},
		{"Delegate", true},
		{"TasksMax", uint64(math.MaxUint64)}, // or the manager's default would undercut a higher limit
		{"CollectMode", "inactive-or-failed"},
	}
	var auxiliary []struct {
		Name       string
		Properties []property
	}
	call := conn.Object(systemdName, "/org/freedesktop/systemd1").
		CallWithContext(ctx, systemdManager+".StartTransientUnit", 0, unit, "fail", properties, auxiliary)
	if call.Err != nil {
		return call.Err
	}
	for signal := range signals { // closed with the connection
		// The body is the job's number and path, the unit and the result.
		if signal.Name != systemdManager+".JobRemoved" || len(signal.Body) != 4 || signal.Body[2] != unit {
			continue
		}
		if result := signal.Body[3]; result != "done" {
			return fmt.Errorf("start %s: %v", unit, result)
		}
		return nil
	}
	return cmp.Or(ctx.Err(), errors.New("systemd closed the connection"))
}

func (l layout) notDelegated(controller string) error {
	if all, _ := words(l.root, "cgroup.controllers"); !slices.Contains(all, controller) {
		return noController(controller)
	}
	return fault.Hint(fmt.Errorf("systemd does not delegate the %s controller to this user", controller),
		`as root, run "systemctl edit user@.service", add "Delegate=cpu memory pids" under [Service], and log in again`)
}
