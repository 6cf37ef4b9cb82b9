# @e2b/desktop starts XFCE, waits for three of its processes by name, and launches
# applications with GTK. Where the image has neither, Openbox and GLib stand in.
schemaVersion: "3"
kind: mixin
capabilities:
  - type: com.docker.sandbox/lifecycle@1
    config:
      install:
        - description: Add the commands that E2B's desktop SDK runs
          user: "0"
          command: |
            set -eu
            mkdir -p /usr/local/bin /usr/local/lib/e2b
            provide() {
              command -v "$1" >/dev/null || { cat >"/usr/local/bin/$1" && chmod 755 "/usr/local/bin/$1"; }
            }
            ln -sf /usr/bin/openbox /usr/local/lib/e2b/xfwm4
            ln -sf /bin/sleep /usr/local/lib/e2b/xfce4-session
            ln -sf /bin/sleep /usr/local/lib/e2b/xfdesktop
            provide startxfce4 <<'END'
            #!/bin/sh
            /usr/local/lib/e2b/xfce4-session infinity &
            exec /usr/local/lib/e2b/xfwm4 --sm-disable --startup '/usr/local/lib/e2b/xfdesktop infinity'
            END
            provide gtk-launch <<'END'
            #!/bin/sh
            name=${1%.desktop}; shift
            for folder in "$HOME/.local" /usr/local /usr; do
              entry=$folder/share/applications/$name.desktop
              [ -f "$entry" ] && exec gio launch "$entry" "$@"
            done
            exec "$name" "$@"
            END
            provide x11vnc <<'END'
            #!/bin/sh
            echo "streaming the desktop is not supported by agentbox"
            exit 1
            END
