# Sets up the desktop, as root, once its packages are installed. What the guest
# expects of the result is in internal/guest/desktop/launch.go.
set -eu
share=/usr/share/agentbox
mkdir -p $share /etc/xdg/openbox

# The session bus wants a machine id, and programs derive names from it. Every build has the same.
mkdir -p /var/lib/dbus
echo 6167656e74626f786167656e74626f78 | tee /etc/machine-id >/var/lib/dbus/machine-id

# Openbox: one desktop, nothing animated, new windows centred and focused, and
# every chord but alt+Tab and alt+F4 left to the programs.
echo '<openbox_menu xmlns="http://openbox.org/3.4/menu"/>' >$share/menu.xml
cat >/etc/xdg/openbox/rc.xml <<'END'
<openbox_config xmlns="http://openbox.org/3.4/rc">
  <focus><focusNew>yes</focusNew><followMouse>no</followMouse></focus>
  <placement><policy>Smart</policy><center>yes</center></placement>
  <resistance><strength>0</strength><screen_edge_strength>0</screen_edge_strength></resistance>
  <theme><name>Clearlooks</name><titleLayout>LMC</titleLayout><animateIconify>no</animateIconify></theme>
  <desktops><number>1</number><popupTime>0</popupTime></desktops>
  <resize><popupShow>Never</popupShow></resize>
  <menu><file>/usr/share/agentbox/menu.xml</file></menu>
  <applications><application class="*"><focus>yes</focus></application></applications>
  <keyboard>
    <keybind key="A-Tab"><action name="NextWindow"><dialog>none</dialog></action></keybind>
    <keybind key="A-F4"><action name="Close"/></keybind>
  </keyboard>
  <mouse>
    <screenEdgeWarpTime>0</screenEdgeWarpTime>
    <context name="Client">
      <mousebind button="Left" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
      <mousebind button="Middle" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
      <mousebind button="Right" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
    </context>
    <context name="Titlebar">
      <mousebind button="Left" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
      <mousebind button="Left" action="Drag"><action name="Move"/></mousebind>
      <mousebind button="Left" action="DoubleClick"><action name="ToggleMaximize"/></mousebind>
    </context>
    <context name="Top Bottom Left Right TLCorner TRCorner BLCorner BRCorner">
      <mousebind button="Left" action="Drag"><action name="Resize"/></mousebind>
    </context>
    <context name="Maximize"><mousebind button="Left" action="Click"><action name="ToggleMaximize"/></mousebind></context>
    <context name="Close"><mousebind button="Left" action="Click"><action name="Close"/></mousebind></context>
  </mouse>
</openbox_config>
END

# Openbox's own font settings: quicker to read than the system's, and title bars
# look the same whichever fonts an application adds.
cat >$share/fonts.conf <<'END'
<fontconfig>
  <dir>/usr/share/fonts/truetype/dejavu</dir>
  <cachedir>/var/cache/fontconfig</cachedir>
  <alias><family>sans</family><prefer><family>DejaVu Sans</family></prefer></alias>
</fontconfig>
END
fc-cache --system-only

# The X server has xkbcomp compile the same keymap at every start. This stands in
# for it, and has the answer to that one question ready.
cat >$share/keymap.xkb <<'END'
xkb_keymap "default" {
    xkb_keycodes             { include "evdev+aliases(qwerty)" };
    xkb_types                { include "complete" };
    xkb_compatibility        { include "complete" };
    xkb_symbols              { include "pc+us+inet(evdev)" };
    xkb_geometry             { include "pc(pc105)" };
};
END
dpkg-divert --quiet --local --rename --divert /usr/bin/xkbcomp.real --add /usr/bin/xkbcomp
xkbcomp.real -w 0 -R/usr/share/X11/xkb -xkm - $share/keymap.xkm <$share/keymap.xkb
cat >/usr/bin/xkbcomp <<'END'
#!/bin/sh
[ "$4 $5 $6" = "-xkm - -em1" ] || exec /usr/bin/xkbcomp.real "$@"
slurp() {
	text=
	while IFS= read -r line || [ -n "$line" ]; do text="$text$line
"; done
}
slurp </usr/share/agentbox/keymap.xkb
known=$text
slurp
if [ "$text" = "$known" ]; then
	for output; do :; done
	exec cat /usr/share/agentbox/keymap.xkm >"$output"
fi
printf %s "$text" | /usr/bin/xkbcomp.real "$@"
END
chmod 755 /usr/bin/xkbcomp

# A silent ALSA device. The stock null device takes samples as fast as they come,
# so a player would spin; this one takes them at the speed of sound.
cat >$share/pace <<'END'
#!/usr/bin/perl
select undef, undef, undef, 0.02 while read STDIN, $_, 48000 * 4 * 0.02;
END
chmod 755 $share/pace
cat >/etc/asound.conf <<'END'
pcm.!default {
	type asym
	playback.pcm {
		type plug
		slave {
			pcm { type file; slave.pcm null; format raw; file "|/usr/share/agentbox/pace" }
			rate 48000; format S16_LE; channels 2
		}
	}
	capture.pcm null
	hint { show on; description "Silence" }
}
END
