package redis

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

const slotCount = 16384

// slotOf is a key's slot in a cluster: the CRC-16/XMODEM of its hash tag, or of all of it.
func slotOf(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc % slotCount)
}

// slotMap has the address of each slot's master, or "".
type slotMap [slotCount]string

// readSlots asks a node for its cluster's slots. It also returns the addresses of all nodes that serve some.
func readSlots(ctx context.Context, n *node) (slots *slotMap, addrs []string, err error) {
	ranges, err := n.ClusterSlots(ctx).Result() //nolint:staticcheck // unlike CLUSTER SHARDS, it has each address as MOVED and ASK give it
	if err != nil {
		return nil, nil, fmt.Errorf("CLUSTER SLOTS on %s: %w", n.addr, err)
	} else if len(ranges) == 0 {
		return nil, nil, fmt.Errorf("%s knows of no slots: create the cluster, or name a node that has joined it", n.addr)
	}
	slots = new(slotMap)
	for _, r := range ranges {
		for i, server := range r.Nodes {
			addr := n.resolve(server.Addr)
			for slot := max(r.Start, 0); i == 0 && slot <= min(r.End, slotCount-1); slot++ {
				slots[slot] = addr
			}
			addrs = append(addrs, addr)
		}
	}
	slices.Sort(addrs)
	return slots, slices.Compact(addrs), nil
}

// masters returns the addresses in the map, each once.
func (s *slotMap) masters() []string {
	addrs := slices.DeleteFunc(slices.Compact(slices.Clone(s[:])), func(addr string) bool { return addr == "" })
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// resolve completes an address that n has given. An empty host is n's own, and IPv6 may come without brackets.
func (n *node) resolve(addr string) string {
	colon := strings.LastIndexByte(addr, ':')
	host := strings.Trim(addr[:max(colon, 0)], "[]")
	if host == "" {
		host = hostOf(n.addr)
	}
	return net.JoinHostPort(host, addr[colon+1:])
}

// nodeView is what a cluster's node says of itself, which others learn only later.
type nodeView struct {
	id       string
	isMaster bool
	// replicas counts its own that have not failed.
	replicas int
	// holds has the slots of which it may have keys: its own, and those that it imports.
	holds []slotRange
	// exportsTo has the IDs of the nodes to which it is moving slots.
	exportsTo []string
}

type slotRange struct{ first, last int }

func viewOf(ctx context.Context, n *node) (nodeView, error) {
	text, err := n.ClusterNodes(ctx).Result()
	if err != nil {
		return nodeView{}, fmt.Errorf("CLUSTER NODES on %s: %w", n.addr, err)
	}
	return parseNodes(text)
}

// parseNodes reads the reply to CLUSTER NODES. A line is: ID, address, flags, master's ID, four more fields, and slots.
func parseNodes(text string) (view nodeView, err error) {
	const flagsField, masterField, slotsField = 2, 3, 8
	replicasOf := map[string]int{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < slotsField {
			continue
		}
		flags := strings.Split(fields[flagsField], ",")
		if !slices.Contains(flags, "myself") {
			if !slices.Contains(flags, "fail") {
				replicasOf[fields[masterField]]++
			}
			continue
		}
		view.id, view.isMaster = fields[0], slices.Contains(flags, "master")
		for _, slots := range fields[slotsField:] {
			if err := view.add(slots); err != nil {
				return nodeView{}, err
			}
		}
	}
	view.replicas = replicasOf[view.id]
	return view, nil
}

// add takes one of SLOT, FIRST-LAST, [SLOT->-DESTINATION] and [SLOT-<-ORIGIN].
func (v *nodeView) add(field string) error {
	slots := strings.Trim(field, "[]")
	if _, destination, exports := strings.Cut(slots, "->-"); exports {
		v.exportsTo = append(v.exportsTo, destination)
		return nil
	}
	slots, _, _ = strings.Cut(slots, "-<-")
	from, to, isRange := strings.Cut(slots, "-")
	if !isRange {
		to = from
	}
	first, badFirst := strconv.Atoi(from)
	last, badLast := strconv.Atoi(to)
	if badFirst != nil || badLast != nil || first < 0 || last >= slotCount {
		return fmt.Errorf("CLUSTER NODES has %.50q in place of slots", field)
	}
	v.holds = append(v.holds, slotRange{first, last})
	return nil
}
