package cli_test

import "testing"

func TestGroupConfigs(t *testing.T) {
	const reset = "share.auto.offset.reset"
	c, group := newCLI(t), uniqueName()
	awaitReset := func(value, source string) {
		t.Helper()
		c.eventually(reset+" is "+value, func() bool {
			var configs []struct{ Name, Value, Source string }
			c.decode(&configs, "group", "configs", group)
			for _, config := range configs {
				if config.Name == reset {
					return config.Value == value && config.Source == source
				}
			}
			return false
		})
	}
	c.contains(c.run("group", "alter", group, "-c", reset+"=earliest"), "Set "+reset+"=earliest on group "+group)
	awaitReset("earliest", "group")
	c.contains(c.run("group", "configs", group), "CONFIG", "consumer.session.timeout.ms")

	c.fails("check -c", "group", "alter", group, "-c", reset+"=soon")
	c.fails("did you mean", "group", "alter", group, "--unset", "share.auto.ofset.reset")
	c.feed("", "group", "alter", group).exits(2)

	c.contains(c.run("group", "alter", group, "--unset", reset, "--format", "json"), `{"name":"`+group+`","set":{},"unset":["`+reset+`"]}`)
	awaitReset("latest", "default")
}
