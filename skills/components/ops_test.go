package components

import (
	"testing"

	"magpie/internal/feature"
)

func TestOnlyListingAndEndingWorkWithTheGroupOff(t *testing.T) {
	ops := new(Registry).ops()
	for text, works := range map[string]bool{
		"": true, "list": true, "unsubscribe a": true, "unsubscribe a id": true, "disable a": true, "remove a": true,
		"logs a": false, "try a": false, "subscribe a": false,
	} {
		op, _, _ := feature.FindCommand(ops, "components", text)
		if err := op.Permit(new(feature.Call), []feature.Group{feature.Components}); (err == nil) != works {
			t.Errorf("/components %s: %v", text, err)
		}
	}
}
