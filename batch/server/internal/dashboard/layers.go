package dashboard

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch/rules/outline"
)

// layering places a graph's nodes in columns, so that edges run from left to right.
type layering struct {
	columns [][]int
	// forward leaves out each edge that a longer path implies. backward has those that close a cycle,
	// which folding can make.
	forward, backward []outline.Edge
}

func layOut(n int, edges []outline.Edge) (l layering) {
	parents := make([][]int, n)
	for _, e := range edges {
		parents[e.To] = append(parents[e.To], e.From)
	}
	column, ancestors := make([]int, n), make([]map[int]bool, n)
	for _, node := range parentsFirst(parents) {
		above := map[int]bool{}
		var direct []int
		for _, parent := range parents[node] {
			if ancestors[parent] == nil {
				l.backward = append(l.backward, outline.Edge{From: parent, To: node})
				continue
			}
			direct, column[node] = append(direct, parent), max(column[node], column[parent]+1)
			for ancestor := range ancestors[parent] {
				above[ancestor] = true
			}
		}
		for _, parent := range direct {
			if !above[parent] {
				l.forward, above[parent] = append(l.forward, outline.Edge{From: parent, To: node}), true
			}
		}
		ancestors[node] = above
	}
	l.pullRoots(column)
	for node, c := range column {
		for len(l.columns) <= c {
			l.columns = append(l.columns, nil)
		}
		l.columns[c] = append(l.columns[c], node)
	}
	l.untangle(n)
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
		order, placed[next] = append(order, next), true
	}
	return order
}

// pullRoots moves each node without parents up to its nearest child, which shortens its edges.
func (l *layering) pullRoots(column []int) {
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

// untangle sorts each column by the mean height of its nodes' neighbours, which undoes most crossings.
func (l *layering) untangle(n int) {
	const sweeps = 5
	height := make([]float64, n)
	for sweep := range sweeps {
		for _, column := range l.columns {
			pull := map[int]float64{}
			for _, node := range column {
				sum, neighbours := height[node]/100, 0.01 // its own height settles ties
				for _, e := range l.forward {
					if e.To == node {
						sum, neighbours = sum+height[e.From], neighbours+1
					} else if e.From == node && sweep%2 == 1 {
						sum, neighbours = sum+height[e.To], neighbours+1
					}
				}
				pull[node] = sum / neighbours
			}
			slices.SortStableFunc(column, func(a, b int) int { return cmp.Compare(pull[a], pull[b]) })
			for row, node := range column {
				height[node] = float64(row) - float64(len(column)-1)/2
			}
		}
	}
}
