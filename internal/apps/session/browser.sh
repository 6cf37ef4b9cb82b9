# Starts a web app's server, if it has one, and shows its page in Chromium once
# the port answers. The exit statuses are named in browser.go.
#
# Arguments: PORT SECONDS N, then N words for the server, then Chromium's.
port=$1 seconds=$2 server=("${@:4:$3}")
shift $((3 + $3))
server_pid=

# A server that exits with 0 may have left a daemon, so only another status ends the run.
server_ended() {
	server_pid=
	(($1 == 0)) && return
	echo "agentbox: the server exited with status $1" >&2
	exit $(($1 == 127 ? 96 : 97))
}

listening() { : <>"/dev/tcp/127.0.0.1/$port" || : <>"/dev/tcp/::1/$port"; } 2>/dev/null

if ((${#server[@]})); then
	# Some dev servers quit at the end of their input, so this one has no end.
	# All output goes to stderr, whose last lines are shown after a failure.
	(exec -- "${server[@]}") <> <(:) >&2 &
	server_pid=$! SECONDS=0
	until listening; do
		if [[ $server_pid ]] && ! kill -0 "$server_pid" 2>/dev/null; then
			wait "$server_pid"
			server_ended $?
		fi
		if ((SECONDS >= seconds)); then
			echo "agentbox: nothing listens on port $port after $seconds s" >&2
			exit 98
		fi
		sleep 0.1
	done
fi

# Chromium does not read the system's bundle, so it is told of the gateway's CA and the host's.
authorities=
if [[ -f /etc/agentbox/ca.pem ]]; then
	authorities=$(tr -d '\r\n' </etc/agentbox/ca.pem | sed 's/-----BEGIN[^-]*-----/"/g; s/-----END[^-]*-----/",/g; s/,$//')
fi
profile=$HOME/.config/agentbox-chromium
mkdir -p "$profile/Default"
cat >"$profile/Default/Preferences" <<END
{
	"alternate_error_pages": {"enabled": false},
	"autofill": {"profile_enabled": false, "credit_card_enabled": false},
	"browser": {"enable_spellchecking": false},
	"certificates": {"ca_certificates": [$authorities]},
	"credentials_enable_service": false,
	"net": {"network_prediction_options": 2},
	"profile": {"password_manager_leak_detection": false},
	"safebrowsing": {"enabled": false},
	"signin": {"allowed": false, "allowed_on_next_startup": false},
	"spellcheck": {"dictionaries": [], "dictionary": ""},
	"translate": {"enabled": false}
}
END

# Debian's launcher is passed over: it adds flags that depend on the host.
# Chromium is in a sandbox already, and --test-type hides the bar that says its own is off.
# The services that no flag turns off are sent to port 0, where nothing can listen.
nowhere=http://localhost:0
/usr/lib/chromium/chromium --user-data-dir="$profile" --kiosk --no-sandbox --test-type \
	--no-first-run --no-default-browser-check --noerrdialogs --password-store=basic \
	--disable-gpu --enable-unsafe-swiftshader --disable-dev-shm-usage --log-level=3 \
	--disable-background-networking --disable-component-update --disable-sync --disable-default-apps \
	--disable-component-extensions-with-background-pages --disable-domain-reliability --disable-breakpad \
	--disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate \
	--gaia-url=$nowhere --gcm-checkin-url=$nowhere --component-updater=url-source=$nowhere "$@" &
browser_pid=$!

if [[ $server_pid ]]; then
	wait -n -p ended "$server_pid" "$browser_pid"
	status=$?
	[[ $ended == "$browser_pid" ]] && exit $status
	server_ended $status
fi
wait "$browser_pid"
