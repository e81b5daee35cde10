package db_test

import (
	"sync"
	"testing"

	"example.com/sheaf/batch"
)

func TestNamesCompareExactly(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		for _, name := range []string{"ann", "Ann"} {
			f.ok(f.CreateProject(ctx, batch.NewProject{Name: name}, nil))
			f.ok(f.CreateUser(ctx, batch.NewUser{Name: name, Projects: []string{name}}, nil))
			user, err := f.User(ctx, name)
			f.ok(err)
			f.equal("the projects", user.Projects, []string{name})
		}
		f.refused(batch.CodeAlreadyExists)(nil, f.CreateUser(ctx, batch.NewUser{Name: "ann"}, nil))
		f.refused(batch.CodeAlreadyExists)(nil, f.CreateProject(ctx, batch.NewProject{Name: "Ann"}, nil))
		f.refused(batch.CodeInvalid, "/projects/1")(nil, f.CreateUser(ctx, batch.NewUser{Name: "bob", Projects: []string{"ann", "ANN"}}, nil))
		for _, near := range []string{"ANN", "ann ", "ann\x00", "ánn", "ann' OR '1", "bob"} {
			f.refused(batch.CodeNotFound)(f.User(ctx, near))
		}

		id := f.create(jobs(`"name":"a"`, `"name":"A"`, `"name":"a "`, `"name":"á"`, `"name":"a\u0000"`, `"name":"a"`))
		f.done(f.add(id, 0, `"after":["a"]`))
		f.ok(f.EndJob(ctx, id, 1, true))
		f.ok(f.EndJob(ctx, id, 6, true))
		f.wantJobs(id, "Ready 2-5,7, Success 1,6")
	})
}

func TestMembersAndGrants(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		secret, account := batch.Grant{Kind: batch.GrantSecret, Name: "x"}, batch.Grant{Kind: batch.GrantServiceAccount, Name: "x"}
		f.ok(f.CreateProject(ctx, batch.NewProject{Name: "lab", Retention: "7d"}, nil))
		for range 2 {
			f.ok(f.SetMember(ctx, "lab", "admin", true))
			f.ok(f.SetMember(ctx, "default", "admin", false))
			f.ok(f.SetGrant(ctx, "lab", secret, true))
			f.ok(f.SetGrant(ctx, "lab", account, true))
			f.ok(f.SetGrant(ctx, "lab", secret, false))
		}
		projects, err := f.Projects(ctx, nil)
		f.ok(err)
		secrets := map[string]bool{"": true}
		for i := range projects {
			f.equal("whether a webhook secret is empty or shared", secrets[projects[i].WebhookSecret], false)
			secrets[projects[i].WebhookSecret], projects[i].WebhookSecret = true, ""
		}
		f.equal("the projects", projects, []batch.Project{{Name: "default", Status: batch.ProjectOpen},
			{Name: "lab", Status: batch.ProjectOpen, Members: []string{"admin"}, ServiceAccounts: []string{"x"}, Retention: "7d"}})
		lab, _, err := f.ProjectID(ctx, "lab")
		f.ok(err)
		grants, err := f.Grants(ctx, lab)
		f.ok(err)
		f.equal("the grants", grants, map[batch.Grant]bool{account: true})
	})
}

func TestConcurrentLookupsGetTheirOwnUser(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		for _, name := range []string{"ann", "bob", "revoked", "disabled"} {
			f.ok(f.CreateUser(ctx, batch.NewUser{Name: name, Projects: []string{"default"}}, nil))
			token, err := f.CreateToken(ctx, name, "", []byte(name), "", nil)
			f.ok(err)
			f.refused(batch.CodeNotFound)(nil, f.RevokeToken(ctx, "admin", token.TokenID))
			if name == "revoked" {
				f.ok(f.RevokeToken(ctx, name, token.TokenID))
			}
		}
		f.ok(f.ChangeUser(ctx, "disabled", batch.UserChange{Disabled: new(true)}))
		f.refused(batch.CodeInvalid, "no administrator")(nil, f.ChangeUser(ctx, "admin", batch.UserChange{Disabled: new(true)}))
		var wg sync.WaitGroup
		for range 20 {
			for hash, want := range map[string]string{"first": "admin", "ann": "ann", "bob": "bob", "ANN": "", "revoked": "", "disabled": ""} {
				wg.Go(func() {
					got, err := f.Authenticate(ctx, []byte(hash))
					if err != nil || (got == nil) != (want == "") || got != nil && (got.Name != want || len(got.Projects) != 1) {
						t.Errorf("the token %s belongs to %+v, %v", hash, got, err)
					}
				})
			}
		}
		wg.Wait()
	})
}
