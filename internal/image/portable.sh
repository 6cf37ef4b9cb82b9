# portable DEST PROGRAM... copies programs to DEST/bin, and their loader and libraries to DEST/lib,
# so that they run on any image that has DEST. It needs patchelf.
portable() {
	dest=$1
	shift
	mkdir -p "$dest/bin" "$dest/lib"
	for program; do
		copy=$dest/bin/${program##*/}
		cp -L "$program" "$copy"
		loader=$(patchelf --print-interpreter "$copy" 2>/dev/null) || continue # it is static
		portable_libraries "$dest" "$program"
		# Unlike RUNPATH, RPATH holds for the libraries' own libraries too.
		patchelf --force-rpath --set-rpath "$dest/lib" "$copy"
		patchelf --set-interpreter "$dest/lib/${loader##*/}" "$copy"
	done
}

# portable_libraries DEST FILE... copies to DEST/lib what the files need, such as a program's plug-ins.
portable_libraries() {
	into=$1/lib
	shift
	ldd "$@" | sed -n 's|^\s.*\s\(/\S*\) (0x.*|\1|p; s|^\s\(/\S*\) (0x.*|\1|p' | sort -u | while read -r library; do
		[ -e "$into/${library##*/}" ] || cp -L "$library" "$into/"
	done
}
