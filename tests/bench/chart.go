package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The chart's geometry, in pixels.
const (
	margin, headHeight, rowHeight, workGap = 16, 92, 19, 9
	titleWidth, labelWidth                 = 128, 318
	plotWidth, valueWidth                  = 200, 112
)

// The axis is in doublings of Sillage's advantage. A bar beyond it is cut off, and its label gives the ratio.
const leastDoublings, mostDoublings = -2, 5

// The chart has its own background, so that it reads the same on a light page and a dark one.
const (
	paper, ink, faint, rule = "#ffffff", "#1f2328", "#59636e", "#d8dee4"
	metColor, missedColor   = "#2f7fd1", "#d1580a"
)

type drawing struct{ strings.Builder }

func (d *drawing) text(x, y float64, color, attributes, text string) {
	fmt.Fprintf(&d.Builder, `<text x="%.1f" y="%.1f" fill="%s" %s>%s</text>`+"\n", x, y, color, attributes, html.EscapeString(text))
}

func (d *drawing) box(x, y, width, height float64, color string) {
	fmt.Fprintf(&d.Builder, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, color)
}

func position(left, advantage float64) float64 {
	doublings := min(max(math.Log2(advantage), leastDoublings), mostDoublings)
	return left + plotWidth*(doublings-leastDoublings)/(mostDoublings-leastDoublings)
}

func panelLeft(panel int) float64 { return float64(margin + labelWidth + panel*(plotWidth+valueWidth)) }

// svg draws each ratio against its target, in a panel for each size of cluster.
func (r *results) svg() string {
	sizes := slices.DeleteFunc(slices.Clone(clusterSizes), func(brokers int) bool { return len(r.of(brokers)) == 0 })
	var back, front drawing
	y := float64(headHeight)
	for i, w := range worksFor(1) {
		front.text(margin, y+13, ink, `font-weight="bold"`, w.title)
		for j, g := range w.goals {
			label := g.figure
			if g.against == kafkaFlushing {
				label += ", flush.messages=1"
			}
			front.text(margin+titleWidth+12, y+13, ink, "", label)
			for panel, brokers := range sizes {
				front.bar(panelLeft(panel), y, r.compare(brokers, w.workload, worksFor(brokers)[i].goals[j]))
			}
			y += rowHeight
		}
		y += workGap
		back.box(margin, y-workGap/2.0, panelLeft(len(sizes))-margin, 1, rule)
	}
	for panel, brokers := range sizes {
		back.axis(panelLeft(panel), y-workGap/2.0, clusterTitles[brokers])
	}
	front.legend(y + 18)
	width, height := max(panelLeft(len(sizes)), panelLeft(1))+margin, y+32
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]g" viewBox="0 0 %[1]g %[2]g" font-family="Helvetica, Arial, sans-serif" font-size="12">
<title>Sillage against Kafka 4.4, with targets</title>
<rect width="%[1]g" height="%[2]g" rx="6" fill="%s"/>
%s%s</svg>
`, width, height, paper, back.String(), front.String())
}

func (d *drawing) axis(left, bottom float64, title string) {
	d.text(left, headHeight-28, ink, `font-weight="bold"`, title)
	for doublings := leastDoublings; doublings <= mostDoublings; doublings++ {
		advantage, color := math.Exp2(float64(doublings)), rule
		label := fmt.Sprint(advantage)
		if doublings < 0 {
			label = fmt.Sprint("1/", 1/advantage)
		} else if doublings == 0 {
			color = faint
		}
		d.box(position(left, advantage)-0.5, headHeight-5, 1, bottom-headHeight+5, color)
		d.text(position(left, advantage), headHeight-10, faint, `text-anchor="middle" font-size="11"`, label)
	}
}

func (d *drawing) bar(left, y float64, c comparison) {
	ratio, ok := c.ratio()
	label, color := c.verdict(), ink
	if ok {
		fill := metColor
		if !c.target.metBy(ratio) {
			fill, color = missedColor, missedColor
		}
		from, to := position(left, 1), position(left, c.target.advantage(ratio))
		d.box(min(from, to), y+4, max(math.Abs(to-from), 2), rowHeight-8, fill)
		label = fmt.Sprintf("%s (%s)", rounded(ratio), c.target)
		if c.ours.clientLimited(c.figure) || c.theirs.clientLimited(c.figure) {
			label += clientMark
		}
	}
	d.box(position(left, c.target.advantage(c.target.ratio))-1, y+1, 2, rowHeight-2, ink)
	d.text(left+plotWidth+8, y+13, color, "", label)
}

func (d *drawing) legend(y float64) {
	d.text(margin, 26, ink, `font-size="15" font-weight="bold"`, "Sillage, syncing every write, against Kafka 4.4")
	d.text(margin, 44, faint, "", "Bars: times better than Kafka. Labels: Sillage's median divided by Kafka's, and the target.")
	for i, key := range []struct {
		width       float64
		color, text string
	}{{14, metColor, "met"}, {14, missedColor, "missed"}, {2, ink, "target"}, {0, ink, "† the client was the limit"}} {
		x := float64(margin + 80*i)
		d.box(x, y-10, key.width, 12, key.color)
		d.text(x+key.width+5, y, ink, "", key.text)
	}
}
