package main

import (
	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/service"
)

func dashboardRoutes(_ *service.Service) api.Guest { return func(chi.Router, api.Host) {} }
