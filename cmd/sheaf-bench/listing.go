package main

import (
	"context"
	"fmt"
	"slices"
)

// measureListing lists one database at two sizes. The oldest few batches, which a list shows last,
// are running. The rest are open and empty: a list reads no jobs, and these are quick to make.
func measureListing(ctx context.Context, b *bench) error {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	ids, err := s.createMany(ctx, rareCount, oneJobBatch())
	if err != nil {
		return err
	}
	growTo := func(n int, t timings) error {
		more, err := s.createMany(ctx, n-len(ids), encode(object{"project": "default"}))
		if err != nil {
			return err
		}
		ids = append(ids, more...)
		slices.Sort(ids)
		if err := b.pause(ctx); err != nil {
			return err
		}
		for range b.rounds {
			if err := b.probe(ctx, s.client, t, listingProbes(ids)...); err != nil {
				return err
			}
		}
		return nil
	}
	sizes := b.newSizeComparison("batches", 100_000)
	if err := growTo(sizes.small, sizes.atSmall); err != nil {
		return err
	}
	if err := growTo(sizes.large, sizes.atLarge); err != nil {
		return err
	}
	b.report(sizes.rows(namesOf(listingProbes(ids))...)...)
	return nil
}

func (c client) createMany(ctx context.Context, n int, body []byte) (ids []int, err error) {
	ids = make([]int, n)
	_, err = inParallel(ctx, 4*singleConnections, n, func(i int) error {
		created, err := c.create(ctx, body)
		ids[i] = created.ID
		return err
	})
	return ids, err
}

// listingProbes takes the ids in rising order; they may have gaps.
func listingProbes(ids []int) []probe {
	page := fmt.Sprintf("/batches?limit=%d", pageSize)
	return []probe{
		{name: "listing, first page", path: page, entries: pageSize, more: true},
		{name: "listing, last page", path: fmt.Sprintf("%s&cursor=%d", page, ids[pageSize]), entries: pageSize},
		{name: "listing by a common state", path: page + "&state=open", entries: pageSize, more: true},
		{name: "listing by a rare state", path: page + "&state=running", entries: rareCount},
	}
}
