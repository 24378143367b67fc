package genes

import "sync"

// builtIn lists the genes that every scope begins with. Their triggers are narrow, as each match costs tokens.
var builtIn = sync.OnceValue(func() map[string]Version {
	return map[string]Version{
		"debugging": {
			Triggers: []string{"traceback", "stack trace", "segfault", "failing unit test", "报错 代码", "报错 脚本", "单元测试 失败"},
			Strategy: "Reproduce the failure, read the first error, change one thing, and run it again.",
			Avoid:    []string{"rerunning an unchanged command", "calling it fixed before a run shows that"},
		},
		"tables": {
			Triggers: []string{"csv total", "csv sum", "spreadsheet total", "spreadsheet sum", "pivot table", "表格 汇总", "表格 求和", "透视表"},
			Strategy: "Look at the header and a few rows, compute with a tool, and say how many rows were counted.",
			Avoid:    []string{"adding up in your head", "counting a row of totals twice"},
		},
		"fact-checking": {
			Triggers: []string{"fact check claim", "cite sources", "事实核查", "注明 来源", "注明 出处"},
			Strategy: "Open two independent sources, note their dates, and give their links.",
			Avoid:    []string{"citing a page that you have not opened", "searching again with nearly the same words"},
		},
		"bulk-changes": {
			Triggers: []string{"bulk rename", "batch rename", "bulk delete", "批量 重命名", "批量 删除"},
			Strategy: "List what would change, try it on one item, then do the rest and count them.",
			Avoid:    []string{"a wildcard whose matches you have not seen"},
		},
	}
})

func isBuiltIn(name string) bool { return builtIn()[name].Triggers != nil }
