package db

import (
	"context"
	"encoding/json"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/db/internal/sqlconn"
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

// driverMachine is stored as JSON. It holds for one epoch, since a migration may raise the epoch without writing it.
type driverMachine struct {
	Epoch   int64           `json:"epoch"`
	Machine *sizing.Machine `json:"machine"`
}

// ErrNotLeader means that another server has taken the lease.
var ErrNotLeader = batch.Errorf(batch.CodeUnavailable, "another server is now the driver")

func (t *tx) lease() (Lease, error) {
	const query = `SELECT holder, epoch, renewed_at, expires_at, holder_caveats,
		(SELECT value FROM settings WHERE name = ?) FROM lease WHERE id = 1`
	var lease Lease
	var renewedAt, expiresAt int64
	var machineJSON []byte
	_, err := t.One(query, args{settingDriverMachine},
		&lease.Holder, &lease.Epoch, &renewedAt, &expiresAt, &lease.Caveats, &machineJSON)
	if err != nil {
		return Lease{}, err
	}
	inFile, err := t.db.lastRenewal()
	if err != nil {
		return Lease{}, err
	}
	if inFile.Epoch == lease.Epoch && inFile.RenewedAt > renewedAt {
		renewedAt = inFile.RenewedAt
		expiresAt = inFile.ExpiresAt
	}
	lease.RenewedAt = timeOf(renewedAt)
	lease.TTL = time.Duration(expiresAt-renewedAt) * time.Millisecond
	lease.Live = lease.Holder != "" && expiresAt > t.db.now()

	// A setting that is missing or damaged must not keep a server from taking the lease, which writes it anew.
	var stored driverMachine
	decodeErr := json.Unmarshal(machineJSON, &stored)
	if decodeErr == nil && stored.Epoch == lease.Epoch {
		lease.Machine = stored.Machine
	}
	return lease, nil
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
func (d *DB) TakeLease(ctx context.Context, seen Lease, holder LeaseHolder, ttl time.Duration) (int64, error) {
	epoch := seen.Epoch + 1
	err := d.writeBetweenRenewals(ctx, func(t *tx) error {
		const query = `UPDATE lease SET holder = ?, epoch = epoch + 1, holder_caveats = ?, renewed_at = ?, expires_at = ?
			WHERE id = 1 AND epoch = ? AND renewed_at = ?`
		now := d.now()
		err := t.updateLease(query, holder.ID, holder.Caveats, now, now+ttl.Milliseconds(),
			seen.Epoch, seen.RenewedAt.UnixMilli())
		if err != nil {
			return err
		}
		machine := mustJSON(driverMachine{Epoch: epoch, Machine: holder.Machine})
		err = t.Exec("REPLACE INTO settings (name, value) VALUES (?, ?)", settingDriverMachine, string(machine))
		if err != nil {
			return err
		}
		return t.Exec("UPDATE fence SET epoch = ? WHERE id = 1", epoch)
	})
	return epoch, err
}

// RenewLease extends the lease. It always changes RenewedAt, which is how other servers see that the holder lives.
func (d *DB) RenewLease(ctx context.Context, epoch int64, ttl time.Duration) error {
	if d.schemaTooNew.Load() {
		return ErrNotLeader // The driver then gives up at once, where it would retry any other error.
	}
	if d.conn.Renewals != nil {
		return d.renewInFile(ctx, epoch, ttl)
	}
	return d.conn.WriteUrgently(ctx, d.withTx(func(t *tx) error {
		now := d.now()
		const query = `UPDATE lease SET renewed_at = CASE WHEN renewed_at = ? THEN ? ELSE ? END, expires_at = ?
			WHERE id = 1 AND epoch = ? AND holder <> ''`
		return t.updateLease(query, now, now+1, now, now+ttl.Milliseconds(), epoch)
	}))
}

// PausedUrgently is Paused for the goroutine that renews the lease, which must not queue for a connection.
func (d *DB) PausedUrgently(ctx context.Context) (bool, error) {
	value, err := d.urgentSetting(ctx, settingPaused)
	return value != "", err
}

// urgentSetting is Setting over the renewal's connection.
func (d *DB) urgentSetting(ctx context.Context, name string) (value string, err error) {
	err = d.conn.ReadUrgently(ctx, d.withTx(func(t *tx) error {
		_, err := t.One("SELECT value FROM settings WHERE name = ?", args{name}, &value)
		return err
	}))
	return value, err
}

// ReleaseLease lets another server take over at once.
func (d *DB) ReleaseLease(ctx context.Context, epoch int64) error {
	return d.write(ctx, func(t *tx) error {
		return t.updateLease("UPDATE lease SET holder = '' WHERE id = 1 AND epoch = ?", epoch)
	})
}

// updateLease returns ErrNotLeader if the statement matches no row.
func (t *tx) updateLease(query string, values ...any) error {
	n, err := t.ExecCount(query, values...)
	if err != nil {
		return err
	}
	if n == 0 {
		return ErrNotLeader
	}
	return nil
}

// asDriver is write for the holder of an epoch. The lock on the fence makes a takeover wait for
// the transaction, so a new leader sees all that the old one will ever write.
func (d *DB) asDriver(ctx context.Context, epoch int64, do func(*tx) error) error {
	fenced := func(t *tx) error {
		var current int64
		if _, err := t.One("SELECT epoch FROM fence WHERE id = 1"+t.LockClause(exclusive), nil, &current); err != nil {
			return err
		}
		if current != epoch {
			return ErrNotLeader
		}
		t.byDriver = true
		return do(t)
	}
	return d.conn.WritePipelined(ctx, sqlconn.Rounds, d.withTx(fenced))
}

// AwaitRounds returns once no earlier transaction of the driver can still commit.
func (d *DB) AwaitRounds(ctx context.Context, epoch int64) error {
	return d.asDriver(ctx, epoch, func(*tx) error { return nil })
}
