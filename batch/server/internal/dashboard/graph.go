package dashboard

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/width"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/outline"
)

// The measures of a drawing, in pixels. Labels are in a fixed-width font, so that they can be measured here.
const (
	nodePadding   = 10
	rowGap        = 10
	columnGap     = 36
	letterWidth   = 7.3
	longestLabel  = 22
	narrowestNode = 104
	margin        = 4
	widePage      = 1150
	// A drawing of more than maxRoomyNodes is compact.
	maxRoomyNodes = 20
	roomyHeight   = 54
	compactHeight = 30
)

// drawing is an outline laid out for SVG.
type drawing struct {
	Width, Height int
	NodeHeight    int
	// BarY is where the progress bar lies within a node.
	BarY int
	// Compact is true if each node is one line high.
	Compact bool
	Nodes   []drawnNode
	Edges   []drawnEdge
	// Sampled and Rough are those of the outline.
	Sampled, Rough bool
	// Estimated is true if any node's counts are.
	Estimated bool
	// Large is true if the drawing is unlikely to fit without scrolling.
	Large bool
}

type drawnNode struct {
	X, Y, Width, BarWidth int
	// Label and Size are written in the node, and Description is its tooltip.
	Label, Size, Description string
	// To is the address that the node links to.
	To string
	// State gives the node its colour. It is empty in a preview.
	State  batch.JobState
	Counts batch.Counts
}

type drawnEdge struct {
	outline.Edge
	Path     string
	Backward bool
}

// draw lays out an outline. The tallies go with its nodes. Without them the drawing is a preview,
// which has no colours and no links.
func draw(folded *outline.Outline, tallies []outline.Tally, batchID int64) drawing {
	d := drawing{
		Sampled:    folded.Sampled,
		Rough:      folded.Rough,
		Compact:    len(folded.Nodes) > maxRoomyNodes,
		NodeHeight: roomyHeight,
		BarY:       roomyHeight - 12,
	}
	if d.Compact {
		d.NodeHeight = compactHeight
		d.BarY = compactHeight - 8
	}
	for i, node := range folded.Nodes {
		drawn := d.label(node)
		if tallies != nil {
			drawn.colour(tallies[i])
			drawn.To = linkTo(batchID, node)
			d.Estimated = d.Estimated || tallies[i].Estimated
		}
		d.Nodes = append(d.Nodes, drawn)
	}
	layers := layOut(len(folded.Nodes), folded.Edges)
	d.place(layers.columns)
	for i, edge := range slices.Concat(layers.forward, layers.backward) {
		d.Edges = append(d.Edges, drawnEdge{
			Edge:     edge,
			Path:     d.curve(d.Nodes[edge.From], d.Nodes[edge.To]),
			Backward: i >= len(layers.forward),
		})
	}
	d.Large = d.Width > widePage
	return d
}

// label returns a node that has its texts, but no place yet.
func (d *drawing) label(node outline.Node) drawnNode {
	size := plural(node.IDs.Len(), "job")
	if d.Rough {
		size = "≈" + size
	}
	description := truncate(200, node.Label) + ": " + size
	if node.Chained {
		size += " ↻"
		description += ", some of which wait for others"
	}
	if d.Compact {
		size = strings.NewReplacer(" jobs", "", " job", "").Replace(size)
	}
	return drawnNode{Label: shortLabel(node), Size: size, Description: description}
}

// statesByUrgency begins with what most needs a reader's attention.
var statesByUrgency = []batch.JobState{
	batch.Failed, batch.Errored, batch.Running, batch.Ready, batch.Pending, batch.Cancelled, batch.Success,
}

// colour gives a node its counts, and the most urgent state that any of its jobs is in.
func (n *drawnNode) colour(tally outline.Tally) {
	n.Counts = tally.Counts
	about := ""
	if tally.Estimated {
		about = "about "
	}
	for _, part := range segments(tally.Counts) {
		n.Description += fmt.Sprintf("\n%s: %s%s", part.State, about, count(part.N))
	}
	for _, state := range statesByUrgency {
		n.State = state
		if *tally.Of(state) > 0 {
			return
		}
	}
}

// place gives each node its position and width, and the drawing its size.
func (d *drawing) place(columns [][]int) {
	// Nodes with no edges at all would make one tall column, so they are spread over several.
	const gridColumns = 5
	if len(columns) == 1 {
		perColumn := (len(columns[0]) + gridColumns - 1) / gridColumns
		columns = slices.Collect(slices.Chunk(columns[0], perColumn))
	}
	rows := 0
	for _, column := range columns {
		rows = max(rows, len(column))
	}
	rowHeight := d.NodeHeight + rowGap
	x := margin
	for _, column := range columns {
		top := margin
		// A large drawing is seen from its top left corner, which centring would leave empty.
		if !d.Compact {
			top += (rows - len(column)) * rowHeight / 2
		}
		nodeWidth := d.columnWidth(column)
		for row, i := range column {
			node := &d.Nodes[i]
			node.X = x
			node.Y = top + row*rowHeight
			node.Width = nodeWidth
			node.BarWidth = nodeWidth - 2*nodePadding
		}
		x += nodeWidth + columnGap
	}
	d.Width = x - columnGap + margin
	d.Height = rows*rowHeight - rowGap + 2*margin
}

// columnWidth is the width at which the texts of all these nodes fit.
func (d *drawing) columnWidth(column []int) int {
	widest := narrowestNode
	for _, i := range column {
		label := textWidth(d.Nodes[i].Label)
		size := textWidth(d.Nodes[i].Size)
		letters := max(label, size)
		if d.Compact {
			letters = label + 1 + size
		}
		widest = max(widest, int(float64(letters)*letterWidth)+2*nodePadding)
	}
	return widest
}

// textWidth measures a text in letters. East Asian ones count twice, as a fixed-width font draws them.
func textWidth(text string) (letters int) {
	for _, r := range text {
		letters++
		if width.LookupRune(r).Kind() == width.EastAsianWide {
			letters++
		}
	}
	return letters
}

// curve returns the SVG path of an edge.
func (d *drawing) curve(from, to drawnNode) string {
	x1, y1 := from.X+from.Width, from.Y+d.NodeHeight/2
	x2, y2 := to.X-1, to.Y+d.NodeHeight/2
	bend := max(columnGap*2/3, (x2-x1)/2)
	if to.X <= from.X {
		// An edge that goes back joins the other sides of its nodes, below the edges that go forward.
		x1, y1 = from.X, y1+d.NodeHeight/4
		x2, y2 = to.X+to.Width+1, y2+d.NodeHeight/4
		bend = -bend
	}
	return fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1+bend, y1, x2-bend, y2, x2, y2)
}

// familySuffix is the end of a family's label, where its jobs have their numbers.
var familySuffix = regexp.MustCompile(`[ _.:/#-]+(ID|id)?\*$`)

// shortLabel fits a label into a node. It drops the number at the end of a family's name, then the
// front of a long name such as a.b.c, and then the middle.
func shortLabel(node outline.Node) string {
	label := node.Label
	if node.Family && label == outline.Others {
		return "other jobs"
	}
	bare := familySuffix.ReplaceAllString(label, "")
	if node.Family && bare != "" {
		label = bare
	}
	at := strings.LastIndexAny(label, "./:")
	if len(label) > longestLabel && len(label)-at > 4 {
		label = label[at+1:]
	}
	letters := []rune(label)
	if len(letters) > longestLabel {
		return string(letters[:longestLabel/2]) + "…" + string(letters[len(letters)-longestLabel/2+1:])
	}
	return label
}

// linkTo returns the address of a node's only job, or else of the table of jobs from its first on.
func linkTo(batchID int64, node outline.Node) string {
	first := node.IDs[0].First
	if node.IDs.Len() == 1 {
		return jobPath(batchID, first)
	}
	query := url.Values{}
	switch {
	case node.Unnamed:
	case node.Family:
		// A search has no wildcards, so it looks for the longest fixed part of the name. The space is
		// there for a name that has none.
		parts := strings.FieldsFunc(node.Label+"* ", func(r rune) bool { return r == '*' || r == '=' })
		query.Set("q", slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) }))
	default:
		query.Set("q", "name="+node.Label)
	}
	if first > 1 {
		query.Set("cursor", fmt.Sprint(first-1))
	}
	return batchPath(batchID) + "?" + query.Encode() + "#jobs"
}
