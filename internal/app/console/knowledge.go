package console

import (
	"strconv"

	"magpie/agent/memory"
	"magpie/internal/workspace"
	"magpie/skills/packs"
)

func (c *call) memories() (any, error) {
	if query := c.query("q"); query != "" {
		var found []memory.Record
		hits, err := c.Memory.Search(c.ctx, c.scope, query, maxPage)
		for _, hit := range hits {
			found = append(found, hit.Record)
		}
		return pageOf(c, found, err)
	}
	after, err := c.number("after", 0)
	if err != nil {
		return nil, err
	}
	records, total, err := c.Memory.List(c.ctx, c.scope.Scope(), after, c.limit)
	p := pageWith(records)
	if after+c.limit < total {
		p.Next = strconv.Itoa(after + c.limit)
	}
	return p, err
}

func (c *call) editMemory() (any, error) {
	var given struct{ Text string }
	if err := c.decode(&given); err != nil {
		return nil, err
	}
	return c.commit(c.Memory.Edit(c.ctx, c.scope.Scope(), c.query("id"), given.Text))
}

func (c *call) forget() (any, error) {
	if c.query("id") == "" {
		return nil, notFound("memory")
	}
	return c.commit(c.Memory.Forget(c.ctx, c.scope.Scope(), c.query("id")))
}

func (c *call) genes() (any, error) {
	all, err := c.Genes.List(c.ctx, c.scope.Scope())
	return pageOf(c, all, err)
}

func (c *call) removeGene() (any, error) {
	return c.commit(c.Genes.Remove(c.ctx, c.scope.Scope(), c.r.PathValue("name")))
}

func (c *call) skills(space *workspace.Workspace) (any, error) {
	return pageOf(c, c.Skills.List(space, c.query("q")), nil)
}

func (c *call) skill(space *workspace.Workspace) (any, error) {
	info, err := c.Skills.Describe(space, c.r.PathValue("name"))
	return info, refused(err)
}

func (c *call) removeSkill(space *workspace.Workspace) (any, error) {
	return nil, refused(c.Skills.Remove(space, c.viewer.role == operator, c.r.PathValue("name")))
}

func (c *call) installSkills() (any, error) {
	if c.query("filename") == "" {
		return nil, badRequest("filename is missing", "give the file's name, such as skill.zip or SKILL.md")
	}
	text, err := c.Skills.Install(c.query("filename"), c.upload(packs.MaxArchive))
	return answer{text}, refused(err)
}
