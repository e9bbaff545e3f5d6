package main

import (
	"context"
	"fmt"
	"os"

	"github.com/pgfan/pgfan/migrations"
)

type migrateCommand struct {
	DatabaseFlags
	Up     migrateUpCommand     `cmd:"" help:"Apply the migrations that are missing."`
	Status migrateStatusCommand `cmd:"" help:"Show which migrations are applied."`
	SQL    migrateSQLCommand    `cmd:"" help:"Print the migrations as one script."`
}

type migrateUpCommand struct{ ReportFlag }

func (c *migrateUpCommand) Run(ctx context.Context, parent *migrateCommand) error {
	pool, err := parent.connectExisting(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	applied, err := migrations.Up(ctx, pool, parent.Schema)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]int{"applied": applied})
	}
	_, err = fmt.Printf("Schema %q is up to date. Migrations applied now: %d.\n", parent.Schema, applied)
	return err
}

type migrateStatusCommand struct{ ReportFlag }

func (c *migrateStatusCommand) Run(ctx context.Context, parent *migrateCommand) error {
	pool, err := parent.connectExisting(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	status, err := migrations.Inspect(ctx, pool, parent.Schema)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(status)
	}
	if problem := status.Check(); problem != nil {
		defer fmt.Fprintln(os.Stderr, problem)
	} else if status.Version > status.Latest {
		defer fmt.Fprintf(os.Stderr, "The schema is at migration %d, which is newer than this binary and compatible with it.\n", status.Version)
	}
	rows := [][]string{{"VERSION", "NAME", "STATE"}}
	for _, m := range status.Migrations {
		state := "pending"
		if m.Applied {
			state = "applied"
		}
		rows = append(rows, []string{fmt.Sprint(m.Version), m.Name, state})
	}
	return printTable(rows)
}

type migrateSQLCommand struct {
	AfterVersion uint32 `placeholder:"N" help:"Leave out the migrations up to this one, which the schema has."`
}

func (c *migrateSQLCommand) Run(parent *migrateCommand) error {
	script, err := migrations.SQL(parent.Schema, int64(c.AfterVersion))
	if err == nil {
		_, err = fmt.Print(script)
	}
	return err
}
