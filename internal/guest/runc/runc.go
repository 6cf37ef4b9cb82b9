//go:build linux

// Package runc stands between Docker and its runtime, for containers and for the steps of
// builds. It makes them trust the certificates that the sandbox has been given, without
// changing a file of their images, makes their user 1000 the agent, fits their limits to the
// sandbox's, and then runs the real runc.
package runc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/network"
)

const (
	program = "/opt/agentbox/docker/bin/real-runc"
	// inside is where a container has its certificates. Its /dev is a tmpfs, so no mount point ends in a layer.
	inside    = "/dev/agentbox-ca.pem"
	maxBundle = 4 << 20
)

// Main carries out a command of runc's. Most end in the real one, and then it does not return.
func Main(args []string) error {
	handled, err := withoutCgroup(args)
	if handled {
		return err
	}
	if bundle := option(args, "--bundle"); bundle != "" {
		err = fitContainer(bundle)
	} else if process := option(args, "--process"); process != "" {
		err = fitProcess(process)
	}
	if err != nil {
		return fmt.Errorf("fit the container to the sandbox: %w", err)
	}
	return unix.Exec(program, append([]string{"runc"}, args...), os.Environ())
}

func fitContainer(bundle string) error {
	uncoverControllers()
	if err := fitSettings(bundle); err != nil {
		return err
	}
	if err := giveAgentView(bundle); err != nil {
		return err
	}
	return addToContainer(bundle, "/")
}

// fitProcess changes the file that describes a process of `docker exec` or a health check.
func fitProcess(name string) error {
	const bundle = "." // the shim runs there
	if err := edit(name, lowerLimits); err != nil {
		return err
	}
	if err := joinAgentView(name, bundle); err != nil {
		return err
	}
	return addToProcess(name, bundle)
}

func option(args []string, name string) string {
	if i := slices.Index(args, name); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// An object is part of a runtime's configuration. Fields that it does not know stay as they are.
type object = map[string]any

func certificatesIn(bundle string) string { return filepath.Join(bundle, filepath.Base(inside)) }

// addToContainer mounts the image's certificates and the added ones as one file, and names that in the variables.
func addToContainer(bundle, sandbox string) error {
	added := network.AddedCertificates(sandbox)
	if len(added) == 0 {
		return nil
	}
	bundle, err := filepath.Abs(bundle)
	if err != nil {
		return err
	}
	return edit(filepath.Join(bundle, "config.json"), func(config object) error {
		root, _ := config["root"].(object)
		image, _ := root["path"].(string)
		if !filepath.IsAbs(image) {
			image = filepath.Join(bundle, image)
		}
		own := roots(image)
		if own == nil {
			own = roots(sandbox)
		}
		if err := os.WriteFile(certificatesIn(bundle), slices.Concat(own, []byte("\n"), added), 0o644); err != nil {
			return err
		}
		mounts, _ := config["mounts"].([]any)
		config["mounts"] = append(mounts, object{"destination": inside, "type": "bind", "source": certificatesIn(bundle), "options": []string{"bind"}})
		if process, ok := config["process"].(object); ok {
			setVariables(process)
		}
		return nil
	})
}

// addToProcess gives `docker exec` and health checks the variables, if their container has the file.
func addToProcess(name, bundle string) error {
	if _, err := os.Stat(certificatesIn(bundle)); err != nil {
		return nil
	}
	return edit(name, func(process object) error {
		setVariables(process)
		return nil
	})
}

// setVariables leaves alone one that the user has set to a file of their own.
func setVariables(process object) {
	env, _ := process["env"].([]any)
	for _, name := range append(network.BundleVariables(), "NODE_EXTRA_CA_CERTS") {
		env = slices.DeleteFunc(env, func(variable any) bool {
			return slices.ContainsFunc(network.Bundles(), func(bundle string) bool { return variable == name+"=/"+bundle })
		})
		if !slices.ContainsFunc(env, func(variable any) bool { return strings.HasPrefix(fmt.Sprint(variable), name+"=") }) {
			env = append(env, name+"="+inside)
		}
	}
	process["env"] = env
}

// roots returns the certificates that the image at dir trusts, or nil.
func roots(dir string) []byte {
	for _, name := range network.Bundles() {
		// Not openat2, which the filter refuses. A link out of the image leads only to the sandbox's files.
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		content, _ := io.ReadAll(io.LimitReader(f, maxBundle))
		if f.Close(); len(content) > 0 {
			return content
		}
	}
	return nil
}

func edit(name string, change func(object) error) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var value object
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a limit may need all 64 bits
	if err := decoder.Decode(&value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := change(value); err != nil {
		return err
	}
	if data, err = json.Marshal(value); err != nil {
		return err
	}
	return os.WriteFile(name, data, 0o600)
}
