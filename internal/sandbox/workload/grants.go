package workload

import (
	"slices"

	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// grants returns a setup's rules and credentials in the gateway's terms. Unless
// strict is set, no credential is required.
func grants(setup kit.Setup, strict bool) (all []gateway.Grant) {
	of := func(name string, phase kit.Phase) *gateway.Grant {
		install := phase == kit.Install
		i := slices.IndexFunc(all, func(g gateway.Grant) bool { return g.Kit == name && g.Install == install })
		if i < 0 {
			i, all = len(all), append(all, gateway.Grant{Kit: name, Install: install})
		}
		return &all[i]
	}
	for _, rule := range setup.Rules {
		if g := of(rule.Kit, rule.Phase); rule.Deny {
			g.Deny = append(g.Deny, rule.Texts()...)
		} else {
			g.Allow = append(g.Allow, rule.Texts()...)
		}
	}
	for _, c := range setup.Credentials {
		for _, phase := range c.Phases {
			g := of(c.Kit, phase)
			asked := credential(c, strict)
			if c.Env != "" && phase == kit.Runtime && !c.HooksOnly { // a hook is given what it lists
				asked.Env = []string{c.Env}
			}
			g.Credentials = append(g.Credentials, asked)
		}
	}
	return all
}

func credential(c kit.Credential, strict bool) gateway.Credential {
	asked := gateway.Credential{Service: c.Service, Required: strict && c.Required()}
	for _, inject := range c.Inject {
		injection := gateway.Injection{Domain: inject.Domain, Header: inject.Header, Format: inject.Format, Username: inject.Username}
		if inject.Header == "" {
			injection.Scheme = "basic"
		}
		asked.Inject = append(asked.Inject, injection)
	}
	if o := c.OAuth; o != nil && !o.Passthrough {
		asked.OAuth = &gateway.OAuth{
			TokenHost: o.TokenHost, TokenPath: o.TokenPath, ResourceHosts: o.ResourceHosts,
			AccessSentinel: o.AccessToken, RefreshSentinel: o.RefreshToken,
			AccessField: o.AccessField, RefreshField: o.RefreshField, ExpiresField: o.ExpiresField,
		}
	}
	return asked
}
