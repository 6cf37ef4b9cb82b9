# Runs the feature whose files are in the folder $1.
set -e
while IFS=: read -r name _ uid _ _ home _; do
	case $_REMOTE_USER in "$name" | "$uid") : "${_REMOTE_USER_HOME:=$home}" ;; esac
	case $_CONTAINER_USER in "$name" | "$uid") : "${_CONTAINER_USER_HOME:=$home}" ;; esac
done </etc/passwd
export _REMOTE_USER_HOME _CONTAINER_USER_HOME
cd "$1"
chmod -R a+rX,u+x .
./install.sh
cd /
rm -rf "$1"
