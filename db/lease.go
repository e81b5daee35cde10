package db

import (
	"context"
	"encoding/json"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/sizing"
)

// Lease is the right to be the driver. Each new holder raises Epoch, which fences off the old.
type Lease struct {
	// Holder is empty if the last one gave the lease up.
	Holder    string
	Epoch     int64
	RenewedAt time.Time
	// TTL is how long the holder counts on the lease after it has renewed it.
	TTL time.Duration
	// Live is by this server's clock, so it serves to inform users and never to decide a takeover.
	Live    bool
	Caveats lifecycle.Caveats
	// Machine is that of the latest holder's executor, so that every server can tell what jobs really get.
	Machine *sizing.Machine
}

// driverMachine is stored as JSON. It holds for one epoch, since an older server takes the lease without writing it.
type driverMachine struct {
	Epoch   int64           `json:"epoch"`
	Machine *sizing.Machine `json:"machine"`
}

// ErrNotLeader means that another server has taken the lease.
var ErrNotLeader = batch.Errorf(batch.CodeUnavailable, "another server is now the driver")

func (t *tx) lease() (l Lease, err error) {
	var renewedAt, expiresAt int64
	var machineJSON []byte
	_, err = t.one(`SELECT holder, epoch, renewed_at, expires_at, caveats, (SELECT value FROM settings WHERE name = ?)
		FROM lease WHERE id = 1`, args{settingDriverMachine}, &l.Holder, &l.Epoch, &renewedAt, &expiresAt, &l.Caveats, &machineJSON)
	// A row that is missing or damaged must not keep a server from taking the lease, which writes it anew.
	var stored driverMachine
	if json.Unmarshal(machineJSON, &stored) == nil && stored.Epoch == l.Epoch {
		l.Machine = stored.Machine
	}
	l.RenewedAt, l.Live = timeOf(renewedAt), l.Holder != "" && expiresAt > t.db.now()
	l.TTL = time.Duration(expiresAt-renewedAt) * time.Millisecond
	return l, err
}

// Lease returns the lease as it stands.
func (d *DB) Lease(ctx context.Context) (l Lease, err error) {
	err = d.read(ctx, func(t *tx) error {
		l, err = t.lease()
		return err
	})
	return l, err
}

// LeaseHolder describes the executor of a server that takes the lease.
type LeaseHolder struct {
	ID      string
	Caveats lifecycle.Caveats
	// Machine is the one machine that the executor fills, or nil if pools bound its capacity.
	Machine *sizing.Machine
}

// TakeLease takes the lease if it is still exactly as it was seen, and returns the new epoch.
func (d *DB) TakeLease(ctx context.Context, seen Lease, holder LeaseHolder, term time.Duration) (epoch int64, err error) {
	return seen.Epoch + 1, d.write(ctx, func(t *tx) error {
		err := t.changeLease("holder = ?, epoch = epoch + 1, caveats = ?, renewed_at = ?, expires_at = ? WHERE id = 1 AND epoch = ? AND renewed_at = ?",
			holder.ID, holder.Caveats, d.now(), d.now()+term.Milliseconds(), seen.Epoch, seen.RenewedAt.UnixMilli())
		if err != nil {
			return err
		}
		machine := driverMachine{Epoch: seen.Epoch + 1, Machine: holder.Machine}
		err = t.exec("REPLACE INTO settings (name, value) VALUES (?, ?)", settingDriverMachine, string(mustJSON(machine)))
		if err != nil {
			return err
		}
		return t.exec("UPDATE fence SET epoch = ? WHERE id = 1", seen.Epoch+1)
	})
}

// RenewLease always changes RenewedAt, which is how rivals see that the holder lives.
func (d *DB) RenewLease(ctx context.Context, epoch int64, term time.Duration) error {
	return d.translate(d.transact(ctx, d.renewals, nil, func(t *tx) error {
		now := d.now()
		return t.changeLease("renewed_at = CASE WHEN renewed_at = ? THEN ? ELSE ? END, expires_at = ? WHERE id = 1 AND epoch = ? AND holder <> ''",
			now, now+1, now, now+term.Milliseconds(), epoch)
	}))
}

// ReleaseLease lets another server take over at once.
func (d *DB) ReleaseLease(ctx context.Context, epoch int64) error {
	return d.write(ctx, func(t *tx) error { return t.changeLease("holder = '' WHERE id = 1 AND epoch = ?", epoch) })
}

func (t *tx) changeLease(change string, values ...any) error {
	n, err := t.count("UPDATE lease SET "+change, values...)
	if err == nil && n == 0 {
		return ErrNotLeader
	}
	return err
}

// asDriver is write for the holder of an epoch. The lock on the fence makes a takeover wait for
// the transaction, so a new leader sees all that the old one will ever write.
func (d *DB) asDriver(ctx context.Context, epoch int64, do func(*tx) error) error {
	fenced := func(t *tx) error {
		var current int64
		if _, err := t.one("SELECT epoch FROM fence WHERE id = 1"+t.lockClause(exclusive), nil, &current); err != nil {
			return err
		}
		if current != epoch {
			return ErrNotLeader
		}
		t.byDriver = true
		return do(t)
	}
	return d.writePipelined(ctx, d.rounds, fenced)
}

// AwaitRounds returns once no earlier transaction of the driver can still commit.
func (d *DB) AwaitRounds(ctx context.Context, epoch int64) error {
	return d.asDriver(ctx, epoch, func(*tx) error { return nil })
}
