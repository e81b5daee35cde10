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
	// Beyond roomyNodes, each node is one line high.
	roomyNodes                 = 20
	roomyHeight, compactHeight = 54, 30
)

// drawing is an outline laid out for SVG.
type drawing struct {
	Width, Height             int
	NodeHeight, BarY          int
	Compact                   bool
	Nodes                     []drawnNode
	Edges                     []drawnEdge
	Sampled, Rough, Estimated bool
	// Large is true if it is unlikely to fit without scrolling.
	Large bool
}

type drawnNode struct {
	X, Y, Width, BarWidth        int
	Label, Size, Description, To string
	// State gives the node its colour. It is empty in a preview.
	State  batch.JobState
	Counts batch.Counts
}

type drawnEdge struct {
	outline.Edge
	Path     string
	Backward bool
}

// draw makes a preview if there are no tallies.
func draw(o *outline.Outline, tallies []outline.Tally, batchID int64) drawing {
	d := drawing{Nodes: make([]drawnNode, len(o.Nodes)), Sampled: o.Sampled, Rough: o.Rough, NodeHeight: roomyHeight, BarY: roomyHeight - 12}
	d.Compact = len(o.Nodes) > roomyNodes
	if d.Compact {
		d.NodeHeight, d.BarY = compactHeight, compactHeight-8
	}
	for i, node := range o.Nodes {
		n := &d.Nodes[i]
		n.Label, n.Size = shortLabel(node), plural(node.IDs.Len(), "job")
		if o.Rough {
			n.Size = "≈" + n.Size
		}
		n.Description = cut(200, node.Label) + ": " + n.Size
		if node.Chained {
			n.Size, n.Description = n.Size+" ↻", n.Description+", some of which wait for others"
		}
		if d.Compact {
			n.Size = strings.NewReplacer(" jobs", "", " job", "").Replace(n.Size)
		}
		if tallies != nil {
			n.colour(tallies[i])
			n.To, d.Estimated = linkTo(batchID, node), d.Estimated || tallies[i].Estimated
		}
	}
	l := layOut(len(o.Nodes), o.Edges)
	d.place(l.columns)
	for i, e := range slices.Concat(l.forward, l.backward) {
		d.Edges = append(d.Edges, drawnEdge{e, d.curve(d.Nodes[e.From], d.Nodes[e.To]), i >= len(l.forward)})
	}
	d.Large = d.Width > 1150
	return d
}

func (n *drawnNode) colour(t outline.Tally) {
	n.Counts = t.Counts
	about := ""
	if t.Estimated {
		about = "about "
	}
	for _, s := range segments(t.Counts) {
		n.Description += fmt.Sprintf("\n%s: %s%s", s.State, about, count(s.N))
	}
	for _, n.State = range []batch.JobState{batch.Failed, batch.Errored, batch.Running, batch.Ready, batch.Pending, batch.Cancelled, batch.Success} {
		if *t.Of(n.State) > 0 {
			return
		}
	}
}

func (d *drawing) place(columns [][]int) {
	const across = 5
	// Nodes with no edges at all would make one tall column.
	if len(columns) == 1 {
		columns = slices.Collect(slices.Chunk(columns[0], (len(columns[0])+across-1)/across))
	}
	rows, x := 0, margin
	for _, column := range columns {
		rows = max(rows, len(column))
	}
	for _, column := range columns {
		width := narrowestNode
		for _, i := range column {
			label, size := textWidth(d.Nodes[i].Label), textWidth(d.Nodes[i].Size)
			letters := max(label, size)
			if d.Compact {
				letters = label + 1 + size
			}
			width = max(width, int(float64(letters)*letterWidth)+2*nodePadding)
		}
		for row, i := range column {
			n := &d.Nodes[i]
			// A large drawing is seen from its top left corner, which centring would leave empty.
			n.X, n.Y = x, margin+row*(d.NodeHeight+rowGap)
			if !d.Compact {
				n.Y += (rows - len(column)) * (d.NodeHeight + rowGap) / 2
			}
			n.Width, n.BarWidth = width, width-2*nodePadding
		}
		x += width + columnGap
	}
	d.Width, d.Height = x-columnGap+margin, rows*(d.NodeHeight+rowGap)-rowGap+2*margin
}

// textWidth counts East Asian letters twice, as a fixed-width font draws them.
func textWidth(text string) (letters int) {
	for _, r := range text {
		letters++
		if width.LookupRune(r).Kind() == width.EastAsianWide {
			letters++
		}
	}
	return letters
}

func (d *drawing) curve(from, to drawnNode) string {
	x1, y1, x2, y2 := from.X+from.Width, from.Y+d.NodeHeight/2, to.X-1, to.Y+d.NodeHeight/2
	bend := max(columnGap*2/3, (x2-x1)/2)
	if to.X <= from.X { // back to the parent's right side, below the edges that go forward
		x1, y1, x2, y2 = from.X, y1+d.NodeHeight/4, to.X+to.Width+1, y2+d.NodeHeight/4
		bend = -bend
	}
	return fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1+bend, y1, x2-bend, y2, x2, y2)
}

var numbering = regexp.MustCompile(`[ _.:/#-]+(ID|id)?\*$`)

// shortLabel drops a family's trailing number and, of a long name such as a.b.c, the front.
func shortLabel(node outline.Node) string {
	label := node.Label
	if node.Family && label == outline.Others {
		return "other jobs"
	}
	if bare := numbering.ReplaceAllString(label, ""); node.Family && bare != "" {
		label = bare
	}
	if at := strings.LastIndexAny(label, "./:"); len(label) > longestLabel && len(label)-at > 4 {
		label = label[at+1:]
	}
	if letters := []rune(label); len(letters) > longestLabel {
		return string(letters[:longestLabel/2]) + "…" + string(letters[len(letters)-longestLabel/2+1:])
	}
	return label
}

// linkTo leads to a node's only job, or else to the table from its first job on.
func linkTo(batchID int64, node outline.Node) string {
	first := node.IDs[0].First
	if node.IDs.Len() == 1 {
		return jobPath(batchID, first)
	}
	query := url.Values{}
	switch {
	case node.Unnamed:
	case node.Family:
		query.Set("q", slices.MaxFunc(strings.FieldsFunc(node.Label+"* ", func(r rune) bool { return r == '*' || r == '=' }),
			func(a, b string) int { return len(a) - len(b) }))
	default:
		query.Set("q", "name="+node.Label)
	}
	if first > 1 {
		query.Set("cursor", fmt.Sprint(first-1))
	}
	return batchPath(batchID) + "?" + query.Encode() + "#jobs"
}
