package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"example.com/sheaf/batch/rules/outline"
)

// layering places a graph's nodes in columns, so that edges run from left to right.
type layering struct {
	columns [][]int
	// forward has the edges that run to the right, without those that a longer path implies.
	forward []outline.Edge
	// backward has the edges that close a cycle. Jobs have no cycles, but folding them can make one.
	backward []outline.Edge
}

// layOut puts each of n nodes in the first column after all its parents.
func layOut(n int, edges []outline.Edge) layering {
	parents := make([][]int, n)
	for _, edge := range edges {
		parents[edge.To] = append(parents[edge.To], edge.From)
	}
	var l layering
	columnOf := make([]int, n)
	ancestors := make([]map[int]bool, n) // nil until the node is placed
	for _, node := range parentsFirst(parents) {
		reached := map[int]bool{}
		var placedParents []int
		for _, parent := range parents[node] {
			if ancestors[parent] == nil {
				l.backward = append(l.backward, outline.Edge{From: parent, To: node})
				continue
			}
			placedParents = append(placedParents, parent)
			columnOf[node] = max(columnOf[node], columnOf[parent]+1)
			maps.Copy(reached, ancestors[parent])
		}
		// A parent that is reached through another parent needs no edge of its own.
		for _, parent := range placedParents {
			if !reached[parent] {
				l.forward = append(l.forward, outline.Edge{From: parent, To: node})
				reached[parent] = true
			}
		}
		ancestors[node] = reached
	}
	l.moveRootsRight(columnOf)
	for node, column := range columnOf {
		for len(l.columns) <= column {
			l.columns = append(l.columns, nil)
		}
		l.columns[column] = append(l.columns[column], node)
	}
	l.reduceCrossings(n)
	return l
}

// parentsFirst orders the nodes, breaking a cycle at its earliest node.
func parentsFirst(parents [][]int) (order []int) {
	placed := make([]bool, len(parents))
	for len(order) < len(parents) {
		next := slices.Index(placed, false)
		for node := next; node < len(parents); node++ {
			if !placed[node] && !slices.ContainsFunc(parents[node], func(p int) bool { return !placed[p] }) {
				next = node
				break
			}
		}
		order = append(order, next)
		placed[next] = true
	}
	return order
}

// moveRootsRight puts each node without parents just before its nearest child, which shortens its edges.
func (l *layering) moveRootsRight(column []int) {
	nearest := map[int]int{}
	for _, e := range l.forward {
		if column[e.From] == 0 {
			nearest[e.From] = min(cmp.Or(nearest[e.From], column[e.To]), column[e.To])
		}
	}
	for root, child := range nearest {
		column[root] = child - 1
	}
}

// reduceCrossings sorts each column by the mean height of its nodes' neighbours (the barycentre
// method). Every other sweep looks at children as well as parents.
func (l *layering) reduceCrossings(n int) {
	const sweeps = 5
	height := make([]float64, n)
	for sweep := range sweeps {
		for _, column := range l.columns {
			wanted := map[int]float64{}
			for _, node := range column {
				wanted[node] = l.barycentre(node, height, sweep%2 == 1)
			}
			slices.SortStableFunc(column, func(a, b int) int { return cmp.Compare(wanted[a], wanted[b]) })
			for row, node := range column {
				height[node] = float64(row) - float64(len(column)-1)/2
			}
		}
	}
}

func (l *layering) barycentre(node int, height []float64, withChildren bool) float64 {
	// The node's own height counts a little, which breaks ties.
	sum := height[node] / 100
	weight := 0.01
	for _, edge := range l.forward {
		switch {
		case edge.To == node:
			sum += height[edge.From]
			weight++
		case edge.From == node && withChildren:
			sum += height[edge.To]
			weight++
		}
	}
	return sum / weight
}
