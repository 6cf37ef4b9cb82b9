package workspace

import (
	"path"
	"strings"
)

// steersCI lists the files and folders that configure CI or say who must review.
const steersCI = `.github .gitlab .gitlab-ci.yml .gitea .forgejo .bitbucket bitbucket-pipelines.yml bamboo-specs
	.ci .circleci .buildkite .drone.yml .woodpecker* .travis.yml azure-pipelines.yml jenkinsfile codeowners`

// runners lists files that some tool runs, or takes commands from, without
// anyone having asked for that file. A pattern matches a name at any depth, and
// everything below it.
var runners = []struct{ tool, patterns string }{
	{"git", ".gitattributes .gitmodules .lfsconfig .husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook*"},
	{"editors", ".vscode *.code-workspace .idea .zed .devcontainer .devcontainer.json .dir-locals.el .exrc .nvim.lua .nvimrc .vimrc"},
	{"coding agents", ".claude .codex .gemini .cursor .cursorrules .opencode opencode.json .factory .kiro .mcp.json agents.md claude.md gemini.md .github/copilot-instructions.md"},
	{"CI", steersCI}, // after the agents, one of whose files is in .github
	{"the shell", ".envrc .env .mise.toml mise.toml .tool-versions flake.nix shell.nix"},
	{"package managers", "package.json .npmrc .yarnrc* .yarn .pnpmfile.cjs setup.py pyproject.toml *.pth gemfile *.gemspec composer.json"},
	{"build tools", "makefile gnumakefile justfile taskfile.yml build.rs .cargo cmakelists.txt *.gradle *.gradle.kts gradlew mvnw .mvn pom.xml conftest.py"},
	{"agentbox", "agentbox.json .agentbox.yml"},
}

// SteersCI reports whether a file, by its path from the top of a repository,
// configures CI or says who must review.
func SteersCI(name string) bool { return matchesAny(steersCI, name) }

// RunBy returns the tool that runs the named file by itself, or "".
func RunBy(name string) string {
	for _, runner := range runners {
		if matchesAny(runner.patterns, name) {
			return runner.tool
		}
	}
	return ""
}

// matchesAny ignores case, as some file systems do.
func matchesAny(patterns, name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	for pattern := range strings.FieldsSeq(patterns) {
		depth := strings.Count(pattern, "/") + 1
		for i := 0; i+depth <= len(parts); i++ {
			if matched, _ := path.Match(pattern, strings.Join(parts[i:i+depth], "/")); matched {
				return true
			}
		}
	}
	return false
}
