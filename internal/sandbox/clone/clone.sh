# Gives the working tree $1 a git folder that has the refs, the index and the
# harmless settings of the repository here, and finds its objects in $2.
tree=$1 objects=$2
there() { git --git-dir="$tree/.git" "$@"; }
own=$(git rev-parse --git-dir)
carry() { [ ! -f "$(git rev-parse --git-path "$1")" ] || cp -p "$(git rev-parse --git-path "$1")" "$tree/.git/$1"; }

git init --quiet --template= --object-format="$(git rev-parse --show-object-format)" "$tree"
mkdir -p "$tree/.git/info" "$tree/.git/hooks"
echo "$objects" >"$tree/.git/objects/info/alternates"
git for-each-ref --format='%(objectname) %(refname)' | sed '/ refs\/stash$/d' >"$tree/.git/packed-refs"
for file in HEAD index shallow info/exclude info/attributes info/sparse-checkout; do carry "$file"; done
git for-each-ref --format='%(refname) %(symref)' refs/remotes | sed '/ $/d' | while read -r ref target; do there symbolic-ref "$ref" "$target"; done
# A split index, and a merge, pick or rebase that is under way.
for file in "$own"/{sharedindex.*,MERGE_{HEAD,MODE,MSG},{CHERRY_PICK,REVERT,REBASE,ORIG}_HEAD,rebase-{merge,apply},sequencer}; do
	[ ! -e "$file" ] || cp -pR "$file" "$tree/.git"
done
{ echo; cat ~/.config/git/ignore; } >>"$tree/.git/info/exclude"

# A submodule that is not checked out is an empty folder, without which it counts as deleted.
git ls-files -z --stage | sed -zn 's/^160000 [^\t]*\t//p' | while IFS= read -r -d '' name; do
	if [ -d "$name" ] && [ ! -L "$name" ]; then mkdir -p "$tree/$name"; fi
done

# The copies keep their sizes and times, so the index holds for them.
there config core.checkStat minimal
there config core.trustCTime false

harmless='^(core\.(autocrlf|eol|filemode|ignorecase|sparsecheckout(cone)?)|user\.(name|email)|branch\..*\.(remote|merge)'
harmless+='|remote\..*\.(url|fetch|promisor|partialclonefilter)|submodule\.(.*\.)?(url|active))$'
{ git config --null --get-regexp "$harmless" || true; } | while IFS= read -r -d '' setting; do
	value=${setting#*$'\n'}
	[[ $value =~ ^(https?://)[^/]*@(.*) ]] && value=${BASH_REMATCH[1]}${BASH_REMATCH[2]} # without a credential
	there config --add "${setting%%$'\n'*}" "$value"
done
