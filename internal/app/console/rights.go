package console

import (
	"net/http"

	"magpie/internal/feature"
	"magpie/router"
	"magpie/store"
)

// answer is what the bot would say in a chat.
type answer struct {
	Text string `json:"text"`
}

// command is a handler that runs a chat command on a part of the path.
func command(name, action, part string) func(*call) (any, error) {
	return func(c *call) (any, error) {
		text, effects, err := c.Router.Obey(c.ctx, c.viewer.Origin, name, action+c.r.PathValue(part))
		if err != nil {
			return nil, err
		}
		return c.conclude(text, effects)
	}
}

// conclude commits a command's writes. One that has none was refused.
func (c *call) conclude(text string, effects store.Effects) (any, error) {
	if effects.Empty() {
		return nil, &failure{http.StatusUnprocessableEntity, text, ""}
	}
	return answer{text}, c.Store.Apply(c.ctx, effects)
}

func (c *call) people() (any, error) {
	all, err := c.Router.People(c.ctx)
	return pageOf(c, all, err)
}

func (c *call) asTool() *feature.Call {
	return &feature.Call{Origin: c.viewer.Origin, Owner: c.viewer.role == operator}
}

func (c *call) components() (any, error) {
	all, err := c.Components.List(c.ctx, c.asTool())
	return pageOf(c, all, err)
}

func (c *call) component() (any, error) {
	info, err := c.Components.Describe(c.ctx, c.asTool(), c.r.PathValue("name"))
	return info, refused(err)
}

func (c *call) trust() (any, error) {
	var given struct{ Hash string }
	if err := c.decode(&given); err != nil {
		return nil, err
	}
	asked := c.asTool()
	if err := c.Components.Trust(c.ctx, asked, c.r.PathValue("name"), given.Hash); err != nil {
		return nil, refused(err)
	}
	return c.conclude(router.Answer(asked.Origin, asked.Effects))
}
