package hide

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A certainty says when a folder's name means that a tool has filled it.
type certainty int

const (
	neverGenerated  certainty = iota
	commonName                // if git ignores it; most folders of the name are source
	usualName                 // if git ignores it, or it is marked as a cache
	alwaysGenerated           // unless it is tracked
)

// Folders that tools also keep credentials in are missing on purpose: .terraform,
// .serverless, .vercel, .wrangler, .direnv, .bundle, .cargo, .m2, .cache, .idea and env.
var folderNames = func() map[string]certainty {
	names := map[string]certainty{}
	for level, list := range map[certainty]string{
		alwaysGenerated: `node_modules bower_components jspm_packages web_modules .pnpm-store .next .nuxt .svelte-kit .astro .angular
			.docusaurus .parcel-cache .turbo .vite .nyc_output elm-stuff
			.venv __pycache__ __pypackages__ .tox .nox .eggs .mypy_cache .pytest_cache .ruff_cache .hypothesis .pixi
			.gradle .kotlin .cxx .bloop .metals .cpcache .dart_tool DerivedData
			.stack-work dist-newstyle _opam .zig-cache zig-cache zig-out .elixir_ls .lake
			CMakeFiles autom4te.cache .deps .libs .ccls-cache .sass-cache .jekyll-cache`,
		usualName: `build _build .build builddir dist out target vendor venv Pods Carthage .output _site storybook-static htmlcov`,
		commonName: `bin obj lib lib64 libs deps pkg packages classes gen generated __generated__ esm cjs coverage
			Debug Release x64 blib ebin nimcache sdist wheels eggs develop-eggs`,
	} {
		for name := range strings.FieldsSeq(list) {
			names[name] = level
		}
	}
	return names
}()

// IsGeneratedName reports whether base is a usual name of a dependency or build folder.
// A folder of that name may still be source: [Set.Skips] knows.
func IsGeneratedName(base string) bool { return folderNames[base] >= usualName }

func nameCertainty(dir string) certainty {
	parent, name := filepath.Split(dir)
	switch {
	case folderNames[name] != neverGenerated:
		return folderNames[name]
	case strings.HasSuffix(name, ".egg-info"), strings.HasSuffix(name, ".dSYM"), strings.HasPrefix(name, "cmake-build-"):
		return usualName
	case strings.HasSuffix(parent, "/.yarn/") && slices.Contains([]string{"cache", "unplugged", "releases", "plugins", "sdks"}, name),
		strings.HasSuffix(parent, "/vendor/") && name == "bundle":
		return usualName
	}
	return neverGenerated
}

// isGenerated reports whether a folder in which git tracks nothing holds dependencies or a build.
func isGenerated(dir string, ignored bool) bool {
	has := func(name string) bool { _, err := os.Lstat(dir + "/" + name); return err == nil }
	switch level := nameCertainty(dir); {
	case level == alwaysGenerated, level != neverGenerated && ignored:
		return true
	case level == usualName && has("CACHEDIR.TAG"):
		return true
	case level == usualName || ignored:
		return has("pyvenv.cfg") || has("conda-meta") || has("CMakeCache.txt") || has("meson-private")
	}
	return false
}

var (
	compiledExtensions = strings.Fields(`.o .obj .a .lib .so .dylib .dll .exe .pdb .ko .lo .la .d .gch .pch .gcno .gcda .mod
		.pyc .pyo .pyd .class .jar .wasm .node .rlib .beam .hi .elc .cmi .cmo .cmx .mo .gmo .tsbuildinfo`)
	// A build fails if it finds one of these empty, or cannot replace it. None is a place for a secret.
	buildFiles = strings.Fields(`.gitignore .DS_Store .eslintcache .stylelintcache .yarn-integrity next-env.d.ts .pnp.cjs .pnp.loader.mjs install-state.gz
		package-lock.json yarn.lock pnpm-lock.yaml Cargo.lock Gemfile.lock composer.lock poetry.lock uv.lock go.sum go.work go.work.sum
		.python-version _version.py .coverage coverage.xml coverage.out
		Makefile Makefile.in configure config.status config.log config.guess config.sub config.h.in aclocal.m4 stamp-h1 .dirstamp
		libtool ltmain.sh libtool.m4 ltoptions.m4 ltsugar.m4 ltversion.m4 lt~obsolete.m4
		compile depcomp install-sh missing test-driver ar-lib ylwrap mdate-sh py-compile texinfo.tex
		CMakeCache.txt cmake_install.cmake CTestTestfile.cmake compile_commands.json build.ninja .ninja_deps .ninja_log`)
	generatedCode = strings.Fields(`.pb.go .pb.cc .pb.h _pb2.py _pb2_grpc.py _templ.go .g.dart .freezed.dart`)
	// ELF, and Mach-O for one processor or several.
	programHeaders = []string{"\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"}
)

// isBuildFile reports whether a file that git ignores is one that builds need, and is not compiled.
func isBuildFile(path string) bool {
	dir, name := filepath.Split(path)
	if name == "config.h" { // where configure did not make it, it often has a device's passwords
		_, err := os.Lstat(dir + "stamp-h1")
		return err == nil
	}
	return slices.Contains(buildFiles, name) || slices.ContainsFunc(generatedCode, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// isCompiled reports whether a regular file is plainly a compiler's output.
func isCompiled(path string) bool {
	if slices.Contains(compiledExtensions, filepath.Ext(path)) {
		return true
	}
	// A core dump has a program's header, and its secrets, but is not executable.
	if info, err := os.Lstat(path); err != nil || info.Mode()&0o100 == 0 {
		return false
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	var header [4]byte
	_, err = io.ReadFull(f, header[:])
	return err == nil && slices.Contains(programHeaders, string(header[:]))
}

// isPlaceholder reports whether a file is tracked only so that its folder exists.
func isPlaceholder(name string) bool {
	return name == ".gitkeep" || name == ".keep" || name == ".gitignore"
}

// isHookFolder reports whether dir is the one that husky fills and ignores. Commits inside need it.
func isHookFolder(dir string, kind fs.FileMode) bool {
	return kind.IsDir() && strings.HasSuffix(dir, "/.husky/_")
}
