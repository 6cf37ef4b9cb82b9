# Run in the sandbox by the agent, as: STEP SERVICE. The first step starts a service and stores
# something; the second, after the sandbox has been stopped and started, finds it again.
set -euo pipefail

is() { [ "$1" = "$2" ] || { echo "line ${BASH_LINENO[0]}: got '$1', want '$2'" >&2; exit 1; }; }
fails() { if "$@" >/dev/null 2>&1; then echo "line ${BASH_LINENO[0]}: $* succeeded" >&2; exit 1; fi; }
await() { local end=$((SECONDS + 30)); while ((SECONDS < end)); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done; "$@"; }
gone() { ! pgrep -x "$1"; }
# Only real users are seen from outside a process, and only their permissions are enforced.
real() { [ "$USERS" = real ]; }
runs_as() { if real; then is "$(sudo ps -o user:20= -C "$1" | sort -u | xargs)" "$2"; fi; }
owned_by() { is "$(sudo stat -c %U "$1")" "$2"; }

first_postgresql() {
	sudo service postgresql start
	sudo -u postgres createuser -s agent
	createdb
	psql -c "create table kept as select 'stored' as value"
}
second_postgresql() {
	sudo service postgresql start
	await pg_isready
	is "$(psql -Atc 'select current_user, value from kept')" 'agent|stored'
	is "$(su postgres -c 'psql -Atc "select current_user"')" postgres
	fails psql -U postgres -c 'select 1'
	runs_as postgres postgres
	owned_by /var/lib/postgresql/*/main postgres
	if real; then
		fails ls /var/lib/postgresql/*/main/
		fails sudo -u nobody touch /etc/new
	fi
	sudo service postgresql stop
	await gone postgres
}

first_mariadb-server() {
	sudo service mariadb start
	sudo mariadb -e "create user agent@localhost identified via unix_socket; create database app; grant all on app.* to agent@localhost"
	mariadb app -e "create table kept as select 'stored' as value"
}
second_mariadb-server() {
	sudo service mariadb start
	is "$(mariadb -N app -e 'select concat(current_user(), value) from kept')" agent@localhoststored
	fails mariadb -u root -e 'select 1'
	runs_as mariadbd mysql
	owned_by /var/lib/mysql/app mysql
	sudo service mariadb stop
	await gone mariadbd
}

first_redis-server() {
	sudo service redis-server start
	await redis-cli ping
	redis-cli set kept stored
	is "$(redis-cli save)" OK
}
second_redis-server() {
	sudo service redis-server start
	await redis-cli -e get kept
	is "$(redis-cli get kept)" stored
	runs_as redis-server redis
	owned_by /var/lib/redis/dump.rdb redis
	sudo service redis-server stop
	await gone redis-server
}

first_nginx() {
	echo stored | sudo tee /var/www/html/kept
	sudo service nginx start
	is "$(curl -fsS localhost/kept)" stored
}
second_nginx() {
	sudo service nginx start
	is "$(curl -fsS localhost/kept)" stored
	runs_as nginx 'root www-data'
	owned_by /var/lib/nginx/body www-data
	sudo service nginx stop
	await gone nginx
}

login() { ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new "$@"; }
first_openssh-server() {
	ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
	cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys
	sudo useradd -m guest
	sudo -u guest sh -c 'mkdir ~/.ssh; cat >~/.ssh/authorized_keys' <~/.ssh/id_ed25519.pub
	sudo service ssh start
	await login agent@localhost 'echo stored >kept'
}
second_openssh-server() {
	sudo service ssh start
	await login agent@localhost true
	is "$(login agent@localhost 'echo $(id -un; cat kept; sudo id -un)')" 'agent stored root'
	is "$(login -tt agent@localhost 'test -w $(tty) && printf %s $(id -u)' </dev/null)" 1000
	is "$(login guest@localhost 'touch made; id -un')" guest
	owned_by /home/guest/made guest
	sudo service ssh stop
	await gone sshd
}

"$1_$2"
