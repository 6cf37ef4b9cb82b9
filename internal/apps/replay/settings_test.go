package replay

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestStepsChooseWhatTheyName(t *testing.T) {
	const last = 12
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var parts []string
		var want [last + 1]bool
		for range 1 + random.IntN(3) {
			from := random.IntN(last + 1)
			to := from + random.IntN(last+1-from)
			switch random.IntN(4) {
			case 0:
				parts, to = append(parts, fmt.Sprint(" ", from)), from
			case 1:
				parts = append(parts, fmt.Sprintf("%d - %d", from, to))
			case 2:
				parts, to = append(parts, fmt.Sprintf("%d-", from)), last
			case 3:
				parts, from, to = append(parts, "last"), last, last
			}
			for ; from <= to; from++ {
				want[from] = true
			}
		}
		var steps Steps
		if err := steps.UnmarshalText([]byte(strings.Join(parts, ","))); err != nil {
			t.Fatal(err)
		}
		for step := range want {
			if steps.has(step, last) != want[step] {
				t.Fatalf("%q has step %d: %v", parts, step, !want[step])
			}
		}
	}
}

func TestBadSettingsNameTheField(t *testing.T) {
	for text, want := range map[string]string{
		`{"schema_version": "2"}`:                 `"schema_version" is "2"`,
		"{\n\"mask\": []}":                        `line 2: "mask" is not a field`,
		`{"masks": ["1,2,3"]}`:                    `"masks" must be X,Y,WIDTH,HEIGHT`,
		`{"masks": ["1,2,0,4"]}`:                  `"masks" must be X,Y,WIDTH,HEIGHT`,
		`{"regions": ["1,2,3,4@x"]}`:              `"regions" must be steps`,
		`{"steps": "5-3"}`:                        `"steps" must be steps`,
		`{"tolerance": "0.5"}`:                    `"tolerance" must be a whole number of pixels, or a percentage`,
		`{"tolerance": "NaN%"}`:                   `"tolerance" must be`,
		`{"timeout": "10"}`:                       `"timeout" must be a time`,
		`{"expect_log": ["("]}`:                   `"expect_log" must be a regular expression`,
		`{"expect_file": ["=empty"]}`:             `"expect_file" must be NAME`,
		`{"masks": [null]}`:                       `"masks" must be X,Y,WIDTH,HEIGHT`,
		`{"reject_log": [null]}`:                  `"reject_log" has an empty pattern`,
		`{"expect_log": ["(abcdefghijk){1000}"]}`: `"expect_log" has a pattern of more than 10000 parts`,

		`{"expect_log": [` + strings.Repeat(`"a",`, 101) + `]}`: `"expect_log" has more than the limit of 100`,
	} {
		if _, err := parseSettings(SettingsFile, []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error is %v, want %s", text, err, want)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(`{"tolerance":"0.5%","timeout":"1s","steps":"0,2-","masks":["1,2,3,4@last"],"expect_log":["^a$"],"expect_file":["b","c=d=e"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSettings("f", []byte(text))
		if err != nil {
			return
		}
		stored, _ := json.Marshal(s)
		if _, err := parseSettings("f", stored); err != nil {
			t.Errorf("%s was stored as %s: %v", text, stored, err)
		}
	})
}
