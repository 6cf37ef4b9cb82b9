# The steps of Import. $1 is the quarantine, $2 the step, and the rest are its arguments.
# The quarantine is a bare repository with no settings, which borrows the user's objects.
# Its folder "untrusted" has the sandbox's objects, "known" what the user's refs reach,
# and "new" the objects that were examined last.
q=$1
export GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 GIT_ATTR_NOSYSTEM=1 LC_ALL=C
[ -z "$q" ] || { export GIT_DIR=$q; cd "$q"; }

# refuse blames the sandbox's objects for a failure, unless the disk is full.
refuse() {
	cat "$q/said" >&2
	if grep -qE 'No space left|quota exceeded|Out of diskspace' "$q/said"; then exit 1; fi
	exit 65
}

# prepare FORMAT [OBJECTS] reads the hashes of the user's refs, and prints the quarantine's path.
prepare() {
	common=$(cd "$(git rev-parse --git-common-dir)" && pwd -P)
	q=$(mktemp -d)
	mkdir -p "$q"/{refs,objects/info,untrusted/pack}
	echo 'ref: refs/heads/none' >"$q/HEAD"
	printf '[core]\nrepositoryFormatVersion=1\nbare\ncommitGraph=false\nmultiPackIndex=false\n[pack]\nuseBitmaps=false\n[extensions]\nobjectFormat=%s\n' "$1" >"$q/config"
	ln -s "$common/objects" "$q/user"
	echo "$q/user" >"$q/objects/info/alternates"
	[ ! -f "$common/shallow" ] || cp "$common/shallow" "$q"
	GIT_DIR=$q git cat-file --batch-check='^%(objectname)' | sed '/ missing$/d' >"$q/known"
	if [ -n "$2" ]; then
		# Only the objects are linked, without the sandbox's alternates and caches.
		find -H "$2" -maxdepth 2 ! -type d ! -type f -printf '%P is not a regular file\n' -quit >"$q/said" 2>/dev/null || true
		[ ! -s "$q/said" ] || refuse
		rmdir "$q/untrusted/pack"
		ln -s "$2"/{pack,{{0..9},{a..f}}{{0..9},{a..f}}} "$q/untrusted"
	fi
	echo "$q"
}

# receive LIMIT reads a pack of untrusted objects.
receive() {
	GIT_OBJECT_DIRECTORY=$q/untrusted GIT_ALTERNATE_OBJECT_DIRECTORIES=$q/user \
		git -c core.fsync=none index-pack --stdin --fix-thin --max-input-size="$1" >/dev/null 2>said || refuse
}

# examine STRICTNESS LIMIT reads tips, and copies what they need into the quarantine, where git
# hashes and checks each object anew. It prints their hashes, types and sizes.
examine() {
	rm -rf objects/pack
	cat >tips
	cat tips known >range
	{
		GIT_ALTERNATE_OBJECT_DIRECTORIES=$q/untrusted git pack-objects --quiet --revs --delta-base-offset --stdout <range |
			git -c core.fsync=none index-pack --stdin "$1" --max-input-size="$2" >/dev/null &&
			git rev-list --objects --no-object-names --stdin <range >new &&
			{ [ ! -s new ] || sed 's/$/^{commit}/' tips | git rev-list --no-walk --quiet --stdin; }
	} 2>said || refuse
	git cat-file --batch-check <new
}

# changes prints each new commit and its first parent, parents first, and then what differs between them.
changes() {
	git rev-list --reverse --topo-order --parents --stdin <range | cut -d' ' -f1,2 | tee commits
	printf '\0'
	git diff-tree --stdin -r -z --raw --root --no-renames --no-abbrev <commits
}

# attributes COMMIT IGNORECASE reads paths, and prints their filters by that commit's attributes.
attributes() {
	export GIT_INDEX_FILE=$q/attributes.index
	rm -f "$GIT_INDEX_FILE"
	git ls-tree -r -z "$1" | { grep -z $'[\t/]\\.gitattributes$' || [ $? = 1 ]; } | git -c core.fsync=none update-index -z --index-info
	git -c core.ignoreCase="$2" check-attr --cached -z --stdin filter
}

# blobs reads hashes, and prints each blob after a line that describes it. It leaves out the
# content of those that a partial clone lacks.
blobs() { git cat-file --batch; }

# store FORM [SHARED] reads the tips that were examined last, and stores their objects in the user's repository.
store() {
	receiver=(index-pack --stdin)
	[ "$1" = pack ] || receiver=(unpack-objects -q)
	git pack-objects --quiet --window=0 --delta-base-offset --stdout <new |
		GIT_OBJECT_DIRECTORY=$q/user git -c core.sharedRepository="${2:-umask}" -c core.fsync=objects,pack-metadata "${receiver[@]}" >/dev/null
	sed 's/^/^/' >>known
}

"${@:2}"
